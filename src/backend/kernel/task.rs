//! Turns a point's settings into the task for a worker.

use std::path::{Path, PathBuf};

use super::arguments::Arguments;
use super::source::{Request, Sources};
use super::table::{Extents, HelperTable, LaunchTable, Table};
use crate::backend::device::protocol::{Api, Geometry, Launch, Metering, Routine, Task, Unit};
use crate::config::document::Word;
use crate::config::experiment::Case;
use crate::model::{Error, Result};

pub struct Maker<'a> {
    pub case: &'a Case,
    pub table: &'a Table,
    pub api: Api,
    pub sources: &'a mut Sources,
}

impl Maker<'_> {
    pub fn task(mut self) -> Result<Task> {
        let (case, table) = (self.case, self.table);
        let arguments = Arguments::resolve(table, case)?;
        let swaps = table
            .swap
            .iter()
            .map(|pair| arguments.swap(pair))
            .collect::<Result<Vec<_>>>()
            .map_err(|error| case.error_at("swap", error))?;
        let mut helper = |key: &str, helper: &Option<HelperTable>, swaps: &[[usize; 2]]| {
            helper
                .as_ref()
                .map(|helper| self.helper(helper, &arguments, swaps).map_err(|error| case.error_at(key, error)))
                .transpose()
        };
        Ok(Task {
            setup: helper("setup", &table.setup, &[])?,
            reference: helper("reference", &table.reference, &swaps)?,
            candidate: self.candidate(&arguments, swaps)?,
            arrays: arguments.arrays,
            demands: arguments.demands,
            verify_passes: table.verify_passes.map_or(1, u32::from),
            warmup_passes: table.warmup_passes,
            passes: table.passes.map(u32::from),
            cold_cache: table.cold_cache,
            metering: self.metering(),
        })
    }

    fn candidate(&mut self, arguments: &Arguments, swaps: Vec<[usize; 2]>) -> Result<Routine> {
        let (case, table) = (self.case, self.table);
        let launches = match (&table.name, &table.launch) {
            (Some(name), None) => vec![LaunchTable { name: name.clone(), ..LaunchTable::default() }],
            (None, Some(launches)) if !launches.is_empty() => launches.clone(),
            _ => {
                return Err(case.error_at(
                    "name",
                    Error::input("a kernel has either a `name` or a list under `launch`")
                        .help("write `name = \"my_kernel\"`"),
                ));
            }
        };
        let launch = |launch: &LaunchTable| {
            let geometry = geometry(
                self.api,
                launch.size.as_ref().or(table.size.as_ref()),
                launch.block.as_ref().or(table.block.as_ref()),
            );
            Ok(Launch {
                name: launch.name.clone(),
                args: arguments.select(launch.args.as_deref()).map_err(|error| case.error_at("launch", error))?,
                geometry: geometry.map_err(|error| case.error_at("block", error))?,
                shared_memory: launch.shared_memory.or(table.shared_memory).unwrap_or(0),
            })
        };
        let launches = launches.iter().map(launch).collect::<Result<_>>()?;
        Ok(Routine {
            unit: self.unit(self.api, &table.source, &table.flags).map_err(|error| case.error_at("source", error))?,
            launches,
            swaps,
        })
    }

    fn helper(&mut self, helper: &HelperTable, arguments: &Arguments, swaps: &[[usize; 2]]) -> Result<Routine> {
        let table = self.table;
        let source = helper.source.as_ref().unwrap_or(&table.source);
        let api = if source.extension().is_some_and(|ending| ending == "c") { Api::Cpu } else { self.api };
        let flags = helper.flags.as_deref().unwrap_or(if *source == table.source { &table.flags } else { &[] });
        let size = helper.size.as_ref().or(table.size.as_ref().filter(|_| api != Api::Cpu));
        let launch = Launch {
            name: helper.name.clone(),
            args: arguments.select(helper.args.as_deref())?,
            geometry: geometry(api, size, helper.block.as_ref())?,
            shared_memory: 0,
        };
        Ok(Routine { unit: self.unit(api, source, flags)?, launches: vec![launch], swaps: swaps.into() })
    }

    /// The compiler gives it its place in the cache.
    fn unit(&mut self, api: Api, path: &Path, flags: &[Word]) -> Result<Unit> {
        let table = self.table;
        let flags: Vec<String> = flags.iter().map(|flag| flag.0.clone()).collect();
        let is_candidate = path == &*table.source;
        let defines = table
            .defines
            .as_ref()
            .map(|defines| defines.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect());
        let request = Request {
            path,
            is_template: table.template.filter(|_| is_candidate),
            defines,
            arguments: table.args.keys().map(String::as_str).collect(),
            flags: &flags,
        };
        Ok(Unit { api, source: self.sources.prepare(self.case, request)?, flags, artifact: PathBuf::new() })
    }

    fn metering(&self) -> Metering {
        let experiment = &self.case.experiment;
        let mut expressions = experiment.formulas.expressions().chain(experiment.checks.iter().map(|(_, check)| check));
        let is_needed = experiment.layout.watched == "energy"
            || experiment.layout.goal.as_ref().is_some_and(|goal| goal.metric == "energy")
            || experiment.document.root.get("metrics").is_some_and(|declared| declared.get("energy").is_some())
            || expressions.any(|expression| expression.names().any(|name| name == "energy"));
        match (self.table.energy, is_needed) {
            (Some(false), _) => Metering::Never,
            (_, false) => Metering::Once,
            (_, true) => Metering::Always,
        }
    }
}

fn geometry(api: Api, size: Option<&Extents>, block: Option<&Extents>) -> Result<Option<Geometry>> {
    let extents = |given: &Extents| match given.as_slice() {
        given if (1..=3).contains(&given.len()) => {
            Ok(std::array::from_fn(|axis| given.get(axis).map_or(1, |extent| extent.get())))
        }
        _ => Err(Error::input("`size` and `block` have one to three extents").help("write them like `[nx, ny]`")),
    };
    let size: [u64; 3] = match size {
        Some(size) => extents(size)?,
        None if api == Api::Cpu && block.is_none() => return Ok(None),
        None => {
            return Err(Error::input("the kernel has no `size`")
                .help("give the extent of the problem, as in `size = [\"{{ n }}\"]`"));
        }
    };
    let usual = match (api, size) {
        (Api::Cpu, _) => size,
        (_, [_, 1, 1]) => [256, 1, 1],
        _ => [16, 16, 1],
    };
    Ok(Some(Geometry { size, block: block.map(extents).transpose()?.unwrap_or(usual) }))
}
