//! `[backend.plugin]` measures through a user's program, in any language, that implements the worker protocol.
//!
//! [`PluginTable`] says how to start the program, and [`PluginBackend`] passes the engine's requests on to it.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::inputs::InputHasher;
use super::worker::client::{Preparation, WorkerClient};
use super::{Backend, Fingerprint, Readiness, Reading, SampleError, SampleRequest, to_strings};
use crate::config::document::{FilePath, OneOrMany, Word};
use crate::config::experiment::{BackendInfo, Capabilities, Case};
use crate::host::{Job, Program, disk};
use crate::model::{Bindings, Error, Key, Metric, Result};

/// A plug-in may report any metric, including resource usage under the names that the command backend uses.
pub const INFO: BackendInfo =
    BackendInfo { commands: &["run"], secondary_metrics: &super::USAGE_METRICS, ..BackendInfo::DEFAULT };

/// A program that implements the worker protocol.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PluginTable {
    /// The program and its arguments. Points with the same command share one process.
    run: Vec<Word>,
    /// Environment variables to set, in addition to runner's own.
    #[serde(default)]
    env: IndexMap<String, Word>,
    /// The program's working directory. The default is the experiment file's folder.
    cwd: Option<FilePath>,
    /// Files, globs and folders whose content is part of a measurement's identity.
    #[serde(default)]
    inputs: OneOrMany<String>,
    /// Further values to send to the plug-in with each point.
    #[serde(default)]
    settings: Bindings,
}

impl PluginTable {
    fn program(&self, case: &Case) -> Program {
        let mut env: Vec<_> = self.env.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
        env.sort();
        Program { env, ..Program::new(to_strings(&self.run), self.cwd.as_deref().unwrap_or(case.folder())) }
    }
}

/// Identifies the process that a point needs, wherever the project's folder is.
fn context(program: &Program, case: &Case) -> Key {
    Key::of(&(&program.args, &program.env, disk::relative(&program.cwd, case.folder())))
}

#[derive(Default)]
pub struct PluginBackend {
    client: WorkerClient,
    inputs: InputHasher,
}

impl Backend for PluginBackend {
    fn offer(&self, _: &[String]) -> Capabilities {
        Capabilities { open_ended: true, ..Capabilities::new(vec![Metric::time()]) }
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let table: PluginTable = case.settings()?;
        if table.run.is_empty() {
            let error = Error::input("this command is empty").help("start it with the program's name");
            return Err(case.error_at("run", error));
        }
        let program = table.program(case);
        let listed = self.inputs.hash_listed(case, table.inputs.as_slice())?;
        let inputs = (listed, self.inputs.hash_implied(&program, false)?);
        let values: BTreeMap<_, _> = case.values().collect();
        let context = context(&program, case);
        let content = Key::of(&(context, inputs, &table.settings, values));
        Ok(Fingerprint { context: Some(context), ..self.inputs.fingerprint(content) })
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        self.client.prepare(case, || {
            let table: PluginTable = case.settings()?;
            let program = table.program(case);
            let (context, settings) = (context(&program, case), serde_json::json!(table.settings));
            Ok(Preparation { context, job: Job::new(vec![program], None), settings, may_be_remote: false })
        })
    }

    fn sample(&mut self, case: &Case, request: &SampleRequest) -> Result<Reading, SampleError> {
        self.client.sample(case, request)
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
