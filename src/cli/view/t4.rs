//! Writes a run as T4 results, for other tuners to read.

use serde_json::{Value as Json, json};

use crate::model::seconds_in;
use crate::model::{Phase, Status};
use crate::results::recording::t4;
use crate::results::run::Run;

pub fn t4(run: &Run, points: impl Iterator<Item = usize>) -> Json {
    let layout = run.layout();
    // The format's readers take `time` to be in milliseconds.
    let time = run
        .metric("time")
        .ok()
        .and_then(|metric| Some((metric, 1e3 * seconds_in(run.metrics()[metric].unit.as_deref()?)?)));
    let primary = layout.objective.is_none().then_some(&layout.primary_metric);
    let objectives: Vec<&String> = layout.objectives().map(|objective| &objective.metric).chain(primary).collect();
    let result = |point: usize| {
        let measured = &run.points()[point];
        let measurement = |(index, metric): (usize, &crate::model::Metric)| {
            let (scale, unit) = time
                .filter(|(time, _)| *time == index)
                .map_or((1.0, metric.unit.as_deref().unwrap_or_default()), |(_, scale)| (scale, "ms"));
            Some(
                json!({ "name": metric.name, "value": scale * run.median(point, Phase::Explore, index)?, "unit": unit }),
            )
        };
        let runtimes = time.iter().flat_map(|(metric, scale)| {
            measured.rows(Phase::Explore).iter().map(move |row| scale * run.samples().metrics[*metric][*row as usize])
        });
        json!({
            "timestamp": run.start().time,
            "configuration": layout.params.iter().zip(&measured.point).collect::<indexmap::IndexMap<_, _>>(),
            "times": { "runtimes": runtimes.collect::<Vec<f64>>() },
            "invalidity": t4::invalidity(measured.status()),
            "correctness": u8::from(measured.status() == Status::Ok),
            "measurements": run.metrics().iter().enumerate().filter_map(measurement).collect::<Vec<_>>(),
            "objectives": objectives,
        })
    };
    json!({ "schema_version": "1.0.0", "metadata": { "timeunit": "milliseconds" }, "results": points.map(result).collect::<Vec<_>>() })
}
