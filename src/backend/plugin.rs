//! `[backend.plugin]`: a program in any language that speaks the worker protocol.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::inputs::Inputs;
use super::worker::client::{Client, Preparation};
use super::{Backend, Fingerprint, Readiness, Reading, SampleError, SampleRequest};
use crate::config::document::{FilePath, OneOrMany, Word};
use crate::config::experiment::{Capabilities, Case};
use crate::host::{Job, Program, disk};
use crate::model::{Bindings, Error, Key, Metric, Result};

/// A program that speaks the worker protocol.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PluginTable")]
pub struct Table {
    /// The program and its arguments. Points with the same command share one process.
    run: Vec<Word>,
    /// Variables to set, on top of runner's own environment.
    #[serde(default)]
    env: IndexMap<String, Word>,
    /// Where it runs. By default the experiment file's folder.
    cwd: Option<FilePath>,
    /// Files, globs and folders whose content is part of a measurement's identity.
    #[serde(default)]
    inputs: OneOrMany<String>,
    /// Anything else that the plug-in should be told for each point.
    #[serde(default)]
    settings: Bindings,
}

impl Table {
    fn program(&self, case: &Case) -> Program {
        let mut env: Vec<_> = self.env.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
        env.sort();
        Program {
            env,
            ..Program::new(
                self.run.iter().map(|word| word.0.clone()).collect(),
                self.cwd.as_deref().unwrap_or(case.folder()),
            )
        }
    }
}

fn context(program: &Program, case: &Case) -> Key {
    Key::of(&(&program.args, &program.env, disk::relative(&program.cwd, case.folder())))
}

#[derive(Default)]
pub struct Plugin {
    client: Client,
    inputs: Inputs,
}

impl Backend for Plugin {
    fn offer(&self, _: &[String]) -> Capabilities {
        Capabilities { open_ended: true, ..Capabilities::new(vec![Metric::time()]) }
    }

    fn recipe(&mut self, case: &Case) -> Result<Fingerprint> {
        let table: Table = case.settings()?;
        if table.run.is_empty() {
            return Err(
                case.error_at("run", Error::input("this command is empty").help("start it with the program's name"))
            );
        }
        let program = table.program(case);
        let inputs = (self.inputs.listed(case, table.inputs.as_slice())?, self.inputs.implied(&program, false)?);
        let values: std::collections::BTreeMap<_, _> = case.values().collect();
        let context = context(&program, case);
        Ok(Fingerprint {
            context: Some(context),
            ..self.inputs.recipe(Key::of(&(context, inputs, &table.settings, values)))
        })
    }

    fn prepare(&mut self, case: &Case) -> Result<Readiness, SampleError> {
        self.client.prepare(case, || {
            let table: Table = case.settings()?;
            let program = table.program(case);
            Ok(Preparation::new(
                context(&program, case),
                Job::new(vec![program], None),
                serde_json::json!(table.settings),
            ))
        })
    }

    fn sample(&mut self, case: &Case, turn: &SampleRequest) -> Result<Reading, SampleError> {
        self.client.sample(case, turn)
    }

    fn release(&mut self, case: &Case) {
        self.client.release(case);
    }

    fn take_warnings(&mut self) -> Vec<String> {
        self.client.take_warnings()
    }
}
