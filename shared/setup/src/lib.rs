//! Proposes a config and a stack for what a bucket holds, and finds what keeps a stack from working.
mod account;
mod doctor;
mod needs;
mod parameters;
mod proposal;
mod survey;

pub use account::Account;
pub use doctor::{Finding, Level, examine};
pub use needs::is_local;
pub use parameters::Parameters;
pub use proposal::{propose, quoted};
pub use survey::{OWN_FILES, Survey, survey};
