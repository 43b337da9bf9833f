use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use lakereflex_convert::Progress;
use tokio::time::timeout;

const QUIET_FOR: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// Shows a bar on standard error, if that is a terminal and the work takes long.
pub async fn shown<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    if let Ok(done) = timeout(QUIET_FOR, &mut work).await {
        return done;
    }
    let style = ProgressStyle::with_template("{msg:10} {wide_bar} {bytes} of {total_bytes}, {elapsed}");
    let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    loop {
        let (total, read) = (progress.total.load(Relaxed), progress.read.load(Relaxed));
        bar.set_length(total);
        bar.set_position(read.min(total));
        bar.set_message(match total {
            0 => "listing",
            _ if read < total => "reading",
            _ => "finishing",
        });
        if let Ok(done) = timeout(TICK, &mut work).await {
            bar.finish_and_clear();
            return done;
        }
    }
}
