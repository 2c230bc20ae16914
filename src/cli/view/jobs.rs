//! Shows the jobs that a run would submit to Slurm.

use std::fmt::Write;
use std::path::Path;

use super::count;
use super::units::significant;
use crate::results::journal::Part;
use crate::workflow::slurm::{self, JobPlan};

/// The script of each job array, and the total node-hours. `folder` is the experiment's folder.
pub fn jobs(tasks: &JobPlan, folder: &Path) -> String {
    let mut text = String::new();
    for (parts, script) in slurm::preview_scripts(tasks, folder) {
        let sizes = || parts.iter().map(|part| tasks.points(*part).count() as u64);
        let what = match parts[..] {
            [Part::Finals] => "The finals, once the others are done".into(),
            [first, second, ..] if tasks.points(first).eq(tasks.points(second)) => {
                format!("{} jobs that search together", parts.len())
            }
            _ => format!(
                "{} for {}, with up to {} each",
                count(parts.len() as u64, "job"),
                count(sizes().sum::<u64>(), "point"),
                sizes().max().unwrap_or(0)
            ),
        };
        let _ = write!(text, "\n# {what}\n{}", script.split('\n').map(super::printable).collect::<Vec<_>>().join("\n"));
    }
    let hours = |tries: fn(u32) -> u32| {
        let shapes = tasks.parts().map(|part| tasks.shape(part));
        shapes
            .map(|shape| {
                Some(
                    shape.time_limit()?.as_secs_f64() / 3_600.0
                        * shape.nodes() as f64
                        * f64::from(tries(shape.max_attempts())),
                )
            })
            .sum::<Option<f64>>()
    };
    let _ = match hours(|_| 1).zip(hours(|tries| tries)) {
        Some((once, with_retries)) => writeln!(
            text,
            "\nAt most {} node-hours, or {} if every job uses all its retries.\n\
             A job that is still measuring at its time limit continues, which costs more and uses no retry.",
            significant(once),
            significant(with_retries)
        ),
        None => writeln!(text, "\nThe node-hours are bounded only by the partition's limit; set `slurm.time`."),
    };
    text
}
