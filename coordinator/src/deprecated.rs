//! Released names that have moved.

#[deprecated = "use the crate pgduel-report"]
pub mod report {
    pub use pgduel_report::{Calibration, Format, Gate, LogLine, Report, Table, log};
}
