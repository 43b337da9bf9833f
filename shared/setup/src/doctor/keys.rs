//! Whether the functions may use the buckets' KMS keys.
use serde_json::Value;

use super::{Findings, Level, Patient};
use crate::parameters::is_match;

/// A policy's field holds one value or a list.
fn each(field: &Value) -> &[Value] {
    field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice)
}

fn texts(field: &Value) -> impl Iterator<Item = &str> {
    each(field).iter().filter_map(Value::as_str)
}

/// Whether a key's policy names a role, or leaves it to its account's IAM. Conditions are taken to hold for what is
/// allowed, and not to hold for what is denied.
fn allows(policy: &Value, account: &str, role: Option<&str>, action: &str) -> bool {
    let is_it = |principal: &str| {
        let named = principal.split_once(&format!(":iam::{account}:")).map(|(_, name)| name);
        ["*", account].contains(&principal)
            || named.is_some_and(|name| name == "root" || name.rsplit('/').next() == role)
    };
    let applies = |statement: &&Value| {
        texts(&statement["Principal"]).chain(texts(&statement["Principal"]["AWS"])).any(is_it)
            && texts(&statement["Action"]).any(|pattern| is_match(&pattern.to_lowercase(), &action.to_lowercase()))
    };
    let statements = || each(&policy["Statement"]).iter().filter(applies);
    statements().any(|own| own["Effect"] == "Allow")
        && !statements().any(|own| own["Effect"] == "Deny" && own["Condition"].is_null())
}

impl Patient<'_> {
    pub async fn check_key(&self, bucket: &str, findings: &mut Findings) -> Option<()> {
        let (parameters, key) = (&self.stack.parameters, findings.known(self.account.default_key(bucket).await)??);
        let (list, named) = (*parameters.key_lists().get(bucket)?, format!("{}, the key of {bucket}", key.arn));
        if !key.is_customers {
            if !parameters.get("SourceAccount").is_empty() && list == "SourceKeyArns" {
                findings.add(
                    Level::Problem,
                    format!("no other account can use {named}"),
                    "give the bucket a key of its owner's",
                );
            }
            return None;
        } else if !key.is_enabled {
            findings.add(
                Level::Problem,
                format!("{named}, is not enabled"),
                format!("aws kms enable-key --key-id {}", key.arn),
            );
        }
        if !parameters.has_key(list, &key.arn) {
            findings.add(
                Level::Problem,
                format!("the stack has no permission for {named}"),
                format!("add it to {list}"),
            );
        }
        let (policy, caller) =
            findings.known(futures::try_join!(self.account.key_policy(&key.arn), self.account.caller()))?;
        let (account, actions) = (caller.split(':').nth(4)?, ["kms:Decrypt", "kms:GenerateDataKey"]);
        let actions = &actions[..if list == "LakeKeyArns" { 2 } else { 1 }];
        let roles =
            self.stack.roles.iter().map(|role| Some(role.as_str())).chain(self.stack.roles.is_empty().then_some(None));
        let lacking = roles.filter(|role| !actions.iter().all(|action| allows(&policy, account, *role, action)));
        let lacking: Vec<_> = lacking.map(|role| role.unwrap_or("the stack's roles")).collect();
        if lacking.is_empty() {
            findings.ok(format!("the functions are admitted by the policy of {named}"));
        } else {
            let fix = format!("allow them {}, or the account {account}", actions.join(" and "));
            findings.add(Level::Problem, format!("the policy of {named}, does not admit {}", lacking.join(", ")), fix);
        }
        Some(())
    }
}
