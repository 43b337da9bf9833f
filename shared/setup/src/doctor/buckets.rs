//! Whether the buckets are there, in the stack's region, and send their events.
use super::{Findings, Level, Patient};
use crate::needs::Area;

impl Patient<'_> {
    /// Gives those that can be asked further.
    pub async fn check_buckets(&self, findings: &mut Findings) -> Vec<String> {
        let (parameters, region, mut reached) = (&self.stack.parameters, self.account.region(), Vec::new());
        for bucket in parameters.key_lists().into_keys() {
            match findings.known(self.account.region_of(&bucket).await) {
                Some(None) => findings.add(
                    Level::Problem,
                    format!("there is no bucket {bucket}"),
                    "create it, or correct its name",
                ),
                Some(Some(own)) if own != region => {
                    let message = format!("the bucket {bucket} is in {own}, and the stack in {region}");
                    findings.add(Level::Problem, message, format!("deploy the stack in {own}"));
                }
                _ => {
                    self.check_events(&bucket, findings).await;
                    reached.push(bucket);
                }
            }
        }
        reached
    }

    async fn check_events(&self, bucket: &str, findings: &mut Findings) {
        let parameters = &self.stack.parameters;
        let is_direct = |area: &Area| *area == Area::Source && parameters.get("CreateSourceBucket") == "true";
        let mut watched = Area::ALL.into_iter().filter(|area| area.sends_events() && !is_direct(area));
        if !watched.any(|area| parameters.folder(area).is_some_and(|folder| folder.bucket() == Some(bucket))) {
            return;
        }
        match findings.known(self.account.sends_to_eventbridge(bucket).await) {
            Some(true) => findings.ok(format!("{bucket} sends its events to EventBridge")),
            Some(false) => findings.add(
                Level::Problem,
                format!("{bucket} does not send its events to EventBridge, so only sweeps would see its objects"),
                "turn that on under the bucket's properties in the console, which keeps its other notifications",
            ),
            None => {}
        }
    }
}
