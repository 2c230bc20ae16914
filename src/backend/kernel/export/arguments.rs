//! Turns a kernel's arguments and symbols into the parameters of its exported functions.

use indexmap::IndexMap;
use minijinja::{Value, context};

use crate::backend::compile::c;
use crate::backend::device::protocol::{Api, ArgumentValue, ElementType, KernelArgument, KernelLaunch};
use crate::backend::kernel::protocol::{ArrayRole, ArraySpec, KernelTask};
use crate::backend::kernel::table::KernelTable;
use crate::config::document::Node;
use crate::config::experiment::Case;
use crate::model::{Result, c_text};

/// The launcher's own parameters.
const LAUNCHER_NAMES: [&str; 5] = ["plan", "context", "device", "stream", "queue"];

/// What the templates know of each argument and of each symbol.
pub struct Arguments<'a> {
    by_name: IndexMap<&'a str, Value>,
    symbols: Vec<Value>,
}

struct ArgumentWriter<'a> {
    case: &'a Case,
    task: &'a KernelTask,
    /// The identifiers that the header has used so far.
    taken: Vec<String>,
}

impl<'a> Arguments<'a> {
    /// The arguments are those that some launch gets, in the order in which the experiment declares them.
    pub fn new(case: &'a Case, task: &'a KernelTask) -> Result<Self> {
        let table: KernelTable = case.settings()?;
        let launched = || task.candidate.launches.iter().flat_map(|launch| &launch.args);
        let declared = table.args.keys().chain(table.symbols.keys());
        let arguments = declared.filter_map(|name| launched().find(|argument| argument.name == *name));
        let mut writer = ArgumentWriter { case, task, taken: LAUNCHER_NAMES.map(String::from).into() };
        let by_name = arguments.map(|argument| (argument.name.as_str(), writer.describe(argument))).collect();
        let symbols = task.symbols.iter().filter(|symbol| task.candidate.symbols.contains(&symbol.name));
        Ok(Self { by_name, symbols: symbols.map(|symbol| writer.describe(symbol)).collect() })
    }

    pub fn of_launch(&self, launch: &KernelLaunch) -> Value {
        launch.args.iter().map(|argument| self.by_name[argument.name.as_str()].clone()).collect()
    }

    pub fn variables(&self) -> Value {
        context! {
            arguments => self.by_name.values().cloned().collect::<Value>(),
            symbols => self.symbols.iter().cloned().collect::<Value>(),
        }
    }
}

impl ArgumentWriter<'_> {
    fn describe(&mut self, argument: &KernelArgument) -> Value {
        let array =
            if let ArgumentValue::Array(index) = argument.binding { Some(&self.task.arrays[index]) } else { None };
        // C has no portable type for these, so such a scalar is passed by its address.
        let is_opaque = argument.packing.is_some() || matches!(argument.kind, ElementType::F16 | ElementType::Bf16);
        let number = if is_opaque { "void" } else { c::number_type(argument.kind) };
        let c_type = match array {
            Some(_) if self.task.candidate.unit.api == Api::Opencl => "struct _cl_mem *".into(),
            Some(array) if array.role != ArrayRole::In => format!("{number} *"),
            _ if array.is_some() || is_opaque => format!("const {number} *"),
            _ => format!("{number} "),
        };
        // An integer may be an extent, which has to agree with the blocks. A value that comes from a parameter is part
        // of the problem or of the tuned setting.
        let value = ["args", "symbols"]
            .iter()
            .find_map(|key| self.case.backend_table().get(key)?.get(&argument.name)?.get("value"));
        let is_template = !value.map(Node::templates).unwrap_or_default().is_empty();
        let fixed = scalar_literal(argument).filter(|_| is_template || !argument.kind.is_float());
        let about = match (array, &fixed, scalar_literal(argument)) {
            (Some(array), ..) => {
                let role = match array.role {
                    ArrayRole::In => "input",
                    ArrayRole::Out => "output",
                    ArrayRole::Inout => "input and output",
                    ArrayRole::Scratch => "working space",
                };
                format!("{role}, {} with shape {:?}", array.kind.name(), array.shape)
            }
            (_, Some(value), _) => format!("fixed at {value}"),
            (_, _, Some(value)) => format!("{}, which was {value} in tuning", argument.describe()),
            _ if is_opaque => format!("the address of {}", argument.describe()),
            _ if argument.binding == ArgumentValue::Pass => "the index of the pass".into(),
            _ => argument.describe(),
        };
        // In a definition, the user's name may be that of a macro.
        let local = format!("runner_{}", self.taken.len() - LAUNCHER_NAMES.len());
        let identifier = c_text::new_identifier(&argument.name, &mut self.taken);
        context! {
            name => argument.name.as_str(),
            about => format!("{identifier}: {about}"),
            declaration => format!("{c_type}{identifier}"),
            definition => format!("{c_type}{local}"),
            // Where its numbers are.
            data => if array.is_some() || is_opaque { local.clone() } else { format!("&{local}") },
            is_array => array.is_some(),
            bytes => array.map_or(argument.data_type().bytes() as u64, ArraySpec::bytes),
            local,
            fixed,
        }
    }
}

/// The value of a scalar argument as a C constant, if it has a type that every compiler knows.
fn scalar_literal(argument: &KernelArgument) -> Option<String> {
    let ArgumentValue::Bits(bits) = argument.binding else { return None };
    Some(match argument.kind {
        ElementType::F16 | ElementType::Bf16 => return None,
        ElementType::F32 => format!("{:?}f", f32::from_bits(bits as u32)),
        ElementType::F64 => format!("{:?}", Some(f64::from_bits(bits)).filter(|number| number.is_finite())?),
        kind if kind.is_unsigned() => format!("{bits}u"),
        _ => c_text::literal(&(bits as i64).into()),
    })
}
