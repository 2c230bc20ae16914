//! The columns in which a CSV file of results says that a sample failed.

use crate::model::{Error, Result};

const SUCCESSES: &str = "0 ok success successful succeeded pass passed done complete completed finished correct valid";
const FAILURES: &str = "fail failed failure error crash crashed timeout timedout killed aborted cancelled oom wrong \
                        invalid skipped lost unsupported buildfailed";

/// A column that says how each sample ended.
#[derive(Clone, Copy)]
pub enum OutcomeColumn {
    Status,
    ExitCode,
    FailureFlag,
    SuccessFlag,
}

impl OutcomeColumn {
    pub fn of(header: &str) -> Option<Self> {
        match plain(header).as_str() {
            "status" | "outcome" => Some(Self::Status),
            "exit" | "exitcode" | "exitstatus" | "exitval" | "returncode" | "retcode" | "rc" => Some(Self::ExitCode),
            "erroroccurred" | "failed" | "timedout" => Some(Self::FailureFlag),
            "success" | "ok" | "passed" => Some(Self::SuccessFlag),
            _ => None,
        }
    }

    /// Whether one of its cells means that the sample failed.
    pub fn is_failure(self, cell: &str) -> Result<bool> {
        let word = plain(cell);
        let is_among = |words: &str| words.split(' ').any(|known| known == word);
        match self {
            _ if cell.is_empty() => Ok(false),
            Self::ExitCode => Ok(cell.parse::<f64>() != Ok(0.0)),
            Self::FailureFlag => Ok(is_among("true yes 1")),
            Self::SuccessFlag => Ok(is_among("false no 0")),
            Self::Status if is_among(SUCCESSES) || is_among(FAILURES) => Ok(is_among(FAILURES)),
            Self::Status => Err(Error::input(format!("can't tell whether `{cell}` means that the sample failed"))
                .help("write `ok` or `failed`, or rename the column, or name it as a parameter")),
        }
    }
}

fn plain(text: &str) -> String {
    text.to_lowercase().replace(['_', '-', ' '], "")
}
