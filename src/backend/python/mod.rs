//! `[backend.python]` times a Python function in a warm interpreter.
//!
//! The worker is the Python package `python/experiment_runner/_worker`. It is built into runner, and `interpreter`
//! unpacks it, so that it runs with any of the user's interpreters. `sources` finds the files that a function depends
//! on, without running Python. With `caller`, the worker is instead the Python program that started runner, which is how
//! `@autotune` measures a function on the arguments of a real call.

pub mod caller;
mod interpreter;
mod sources;
mod table;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde_json::json;

use self::caller::Caller;
use self::sources::Dependencies;
pub use self::table::PythonTable;
use super::inputs::InputHasher;
use super::worker::client::{Preparation, WorkerClient};
use super::{Backend, Fingerprint, Readiness, Reading, SampleError, SampleRequest};
use crate::config::experiment::{Capabilities, Case};
use crate::host::interference::CpuUsage;
use crate::host::{Job, Program, disk, tool};
use crate::model::{Error, Key, Metric, Result};

#[derive(Default)]
pub struct PythonBackend {
    client: WorkerClient,
    inputs: InputHasher,
    /// The dependencies of each combination of an interpreter and functions.
    dependencies: HashMap<Key, Rc<Dependencies>>,
    /// The interpreters that the fingerprints name as tools.
    interpreters: HashMap<String, Program>,
    /// The versions of the installed packages that they name as tools.
    packages: HashMap<String, String>,
    caller: Option<Caller>,
}

impl PythonBackend {
    fn dependencies(&mut self, table: &PythonTable, case: &Case) -> Result<Rc<Dependencies>> {
        let (program, functions) = (table.program(case), table.functions(case)?);
        let key = Key::of(&(context(table, case)?, &functions));
        let find = || Rc::new(Dependencies::find(&program, functions.values()));
        Ok(Rc::clone(self.dependencies.entry(key).or_insert_with(find)))
    }
}

fn preparation(case: &Case, inputs: &InputHasher) -> Result<Preparation> {
    let table: PythonTable = case.settings()?;
    if table.caller.is_some() {
        return Caller::preparation(case);
    }
    let mut program = table.program(case);
    let context = context(&table, case)?;
    let cache = case.experiment.document.site.cache.join("python");
    program.args.push(interpreter::unpack_worker(&cache)?.to_string_lossy().into());
    // Numba's own cache misses an edit to a function that is called from another file, so each version gets a new one.
    let version = Key::of(
        &inputs.hashed_files().iter().map(|(path, hash)| (path.to_string_lossy(), hash)).collect::<BTreeMap<_, _>>(),
    );
    program.env.insert(0, ("NUMBA_CACHE_DIR".into(), cache.join(format!("numba-{version}")).to_string_lossy().into()));
    let files = inputs.hashed_files().keys();
    let modules = files.filter(|path| path.extension().is_some_and(|it| it == "py" || it == "so"));
    let hashed: Vec<_> = modules.map(|path| path.to_string_lossy()).collect();
    let settings = json!({
        "functions": table.functions(case)?,
        "rtol": table.rtol,
        "atol": table.atol,
        "restore": table.restore,
        "metrics": table::returned_metrics(case),
        "required": table::params_for_functions(case),
        "hashed": hashed,
    });
    Ok(Preparation { context, job: Job::new(vec![program], None), settings, may_be_remote: false })
}

/// Identifies the process that a point needs, wherever the project's folder is. Files from different folders don't
/// share one, because Python would import only the first of two modules with the same name.
fn context(table: &PythonTable, case: &Case) -> Result<Key> {
    let program = table.program(case);
    let folders: Vec<_> = table.functions(case)?.into_values().map(|function| function.folder).collect();
    Ok(Key::of(&(&program.args, &program.env, disk::relative(&program.cwd, case.folder()), folders)))
}

impl Backend for PythonBackend {
    fn offer(&self, _: &[String]) -> Capabilities {
        Capabilities { open_ended: true, ..Capabilities::new(vec![Metric::time().measured_by_runner()]) }
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let table: PythonTable = case.settings()?;
        table.check(case)?;
        let values: BTreeMap<_, _> = case.values().collect();
        if let Some(code) = &table.caller {
            self.caller.get_or_insert_default();
            return Ok(Fingerprint::new(Key::of(&(code, values))));
        }
        let (program, dependencies) = (table.program(case), self.dependencies(&table, case)?);
        let mut hashes = self.inputs.hash_listed(case, table.inputs.as_slice())?;
        for path in &dependencies.files {
            // An installed package belongs to the machine, so it isn't published with the experiment.
            if !dependencies.is_installed(path) {
                self.inputs.record_named(path);
            }
            hashes.push(self.inputs.hash_file(path)?);
        }
        let folder = disk::relative(&program.cwd, case.folder());
        let content = Key::of(&(table.identity(), &program.env, folder, table::returned_metrics(case), hashes, values));
        let (context, name) = (Some(context(&table, case)?), table.interpreter_name());
        let mut tools = vec![name.clone()];
        for (package, version) in &dependencies.packages {
            let tool = if table.names_interpreter() { format!("{package} of {name}") } else { package.clone() };
            self.packages.insert(tool.clone(), version.clone());
            tools.push(tool);
        }
        self.interpreters.insert(name, program);
        Ok(Fingerprint { tools, context, ..self.inputs.fingerprint(content) })
    }

    fn tool_version(&mut self, name: &str) -> Result<String> {
        let Some(program) = self.interpreters.get(name) else {
            return Ok(self.packages.get(name).cloned().unwrap_or_default());
        };
        let executable = program.executable().map(|path| [path.to_string_lossy().into_owned()]);
        let version = executable.map(|executable| tool::version(&executable, &program.cwd)).transpose()?.flatten();
        version.ok_or_else(|| {
            Error::machine(format!("can't run the Python interpreter `{}`", program.args[0]))
                .help("install it, or name another with `backend.python.python`")
        })
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        self.client.prepare(case, || Ok(preparation(case, &self.inputs)?))
    }

    fn sample(&mut self, case: &Case, request: &SampleRequest) -> Result<Reading, SampleError> {
        match &mut self.caller {
            Some(caller) => caller.observe(|| self.client.sample(case, request)),
            None => self.client.sample(case, request),
        }
    }

    fn cpu_usage(&self) -> Option<CpuUsage> {
        self.caller.as_ref().map(Caller::cpu_usage)
    }

    fn release(&mut self, case: &Case) {
        self.client.release(case);
    }

    fn restart(&mut self) {
        self.client.restart();
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.client.take_warnings()
    }
}
