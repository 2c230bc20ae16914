//! Checks arguments against what a compiler says of a kernel's parameters.

use super::protocol::{Argument, Launch};
use crate::model::{Failure, Status};

/// As much as is known of one parameter.
#[derive(Debug, Default)]
pub struct Parameter {
    /// How the compiler spells it.
    pub text: String,
    pub is_pointer: Option<bool>,
    /// Of the scalar, or of what is pointed to: its bytes, and whether it is a float.
    pub element: Option<(usize, bool)>,
    /// The bytes of a structure that is passed by value.
    pub structure: Option<usize>,
}

impl Parameter {
    fn accepts(&self, argument: &Argument) -> bool {
        // Where pointers can't be told from integers, an array passes for 8 bytes.
        let is_disguised = self.is_pointer.is_none() && argument.is_array();
        let element = if is_disguised { (8, false) } else { (argument.kind.bytes(), argument.kind.is_float()) };
        self.structure.is_none_or(|bytes| bytes == element.0)
            && self.is_pointer.is_none_or(|is_pointer| is_pointer == argument.is_array())
            && self.element.is_none_or(|known| known == element)
    }
}

pub fn check(launch: &Launch, parameters: &[Parameter]) -> Result<(), Failure> {
    let mismatch = |text: String| {
        Err(Failure::new(Status::BuildFailed, format!("the arguments don't match `{}`: {text}", launch.name)))
    };
    if parameters.len() != launch.args.len() {
        return mismatch(format!("it takes {}, and is given {}", parameters.len(), launch.args.len()));
    }
    match parameters.iter().zip(&launch.args).position(|(parameter, argument)| !parameter.accepts(argument)) {
        Some(index) => mismatch(format!(
            "parameter {} is {}, and `{}` is {}",
            index + 1,
            parameters[index].text,
            launch.args[index].name,
            launch.args[index].describe()
        )),
        None => Ok(()),
    }
}

/// An OpenCL parameter, from its type's name.
pub fn from_opencl(type_name: &str) -> Parameter {
    let base = type_name.trim_end_matches(['*', ' ']);
    let is_pointer = base.len() != type_name.len();
    let base = if is_pointer { base.trim_end_matches(|c: char| c.is_ascii_digit()) } else { base };
    let element = match base.trim_start_matches("unsigned ").trim_start_matches('u') {
        // Bytes may stand for anything.
        "char" if !is_pointer => Some((1, false)),
        "short" => Some((2, false)),
        "int" => Some((4, false)),
        "long" => Some((8, false)),
        "float" => Some((4, true)),
        "double" => Some((8, true)),
        _ => None,
    };
    Parameter { text: format!("`{type_name}`"), is_pointer: Some(is_pointer), element, structure: None }
}

/// The parameters of a kernel in PTX, which tells their sizes but not what pointers point to.
pub fn from_ptx(ptx: &str, symbol: &str) -> Option<Vec<Parameter>> {
    let list = ptx.split_once(&format!(".entry {symbol}("))?.1.split_once(')')?.0;
    let parameter = |declaration: &str| {
        let size = |word: &str| Some((word.get(2..)?.parse::<usize>().ok()? / 8, word.starts_with(".f")));
        let element = declaration.split_whitespace().find_map(size).filter(|_| !declaration.contains('['));
        let text = element.map_or("a structure".into(), |(bytes, is_float)| {
            format!("{} of {bytes} bytes", if is_float { "a float" } else { "an integer or pointer" })
        });
        let structure = declaration.split('[').nth(1).and_then(|rest| rest.split(']').next()?.parse().ok());
        Parameter { text, is_pointer: None, element, structure }
    };
    Some(list.split(',').filter(|declaration| declaration.contains(".param")).map(parameter).collect())
}
