//! Checks a launch's arguments against the kernel's signature, as far as the GPU compiler reveals it. On a CPU, the C
//! compiler does this itself.

use super::protocol::{KernelArgument, KernelLaunch};
use crate::model::{Failure, Status};

/// What is known about one parameter of a kernel. A field that is `None` isn't checked.
#[derive(Debug, Default)]
pub struct KernelParameter {
    /// Its type, as a message shows it.
    text: String,
    is_pointer: Option<bool>,
    /// The size in bytes of the scalar, or of what is pointed to, and whether that is a floating-point number.
    element: Option<(usize, bool)>,
    /// The size in bytes of a structure that is passed by value.
    structure: Option<usize>,
}

impl KernelParameter {
    fn accepts(&self, argument: &KernelArgument) -> bool {
        // PTX doesn't distinguish pointers from integers, so there an array matches an integer of 8 bytes.
        let is_address = self.is_pointer.is_none() && argument.is_array();
        let element = if is_address { (8, false) } else { (argument.kind.bytes(), argument.kind.is_float()) };
        self.structure.is_none_or(|bytes| bytes == element.0)
            && self.is_pointer.is_none_or(|is_pointer| is_pointer == argument.is_array())
            && self.element.is_none_or(|known| known == element)
    }
}

pub fn check(launch: &KernelLaunch, parameters: &[KernelParameter]) -> Result<(), Failure> {
    let mismatch = |text: String| {
        Err(Failure::new(Status::BuildFailed, format!("the arguments don't match `{}`: {text}", launch.name)))
    };
    if parameters.len() != launch.args.len() {
        return mismatch(format!("it takes {}, and is given {}", parameters.len(), launch.args.len()));
    }
    for (number, (parameter, argument)) in (1..).zip(parameters.iter().zip(&launch.args)) {
        if !parameter.accepts(argument) {
            let (wanted, given) = (&parameter.text, argument.describe());
            return mismatch(format!("parameter {number} is {wanted}, and `{}` is {given}", argument.name));
        }
    }
    Ok(())
}

/// Describes an OpenCL parameter from the name of its type, such as `float4*`.
pub fn from_opencl(type_name: &str) -> KernelParameter {
    let base = type_name.trim_end_matches(['*', ' ']);
    let is_pointer = base.len() != type_name.len();
    let base = if is_pointer { base.trim_end_matches(|c: char| c.is_ascii_digit()) } else { base };
    let element = match base.trim_start_matches("unsigned ").trim_start_matches('u') {
        // A pointer to `char` may point to anything.
        "char" if !is_pointer => Some((1, false)),
        "short" => Some((2, false)),
        "int" => Some((4, false)),
        "long" => Some((8, false)),
        "float" => Some((4, true)),
        "double" => Some((8, true)),
        _ => None,
    };
    KernelParameter { text: format!("`{type_name}`"), is_pointer: Some(is_pointer), element, structure: None }
}

/// Reads a kernel's parameters from PTX, which gives their sizes but not what a pointer points to.
pub fn from_ptx(ptx: &str, symbol: &str) -> Option<Vec<KernelParameter>> {
    let list = ptx.split_once(&format!(".entry {symbol}("))?.1.split_once(')')?.0;
    let parameter = |declaration: &str| {
        let size = |word: &str| Some((word.get(2..)?.parse::<usize>().ok()? / 8, word.starts_with(".f")));
        let element = declaration.split_whitespace().find_map(size).filter(|_| !declaration.contains('['));
        let text = element.map_or("a structure".into(), |(bytes, is_float)| {
            format!("{} of {bytes} bytes", if is_float { "a float" } else { "an integer or pointer" })
        });
        let structure = declaration.split('[').nth(1).and_then(|rest| rest.split(']').next()?.parse().ok());
        KernelParameter { text, is_pointer: None, element, structure }
    };
    Some(list.split(',').filter(|declaration| declaration.contains(".param")).map(parameter).collect())
}
