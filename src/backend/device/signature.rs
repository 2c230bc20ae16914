//! Checks a launch's arguments against the kernel's signature, as far as the GPU compiler reveals it. On a CPU, the C
//! compiler does this itself.

use super::protocol::{ElementType, KernelArgument, KernelLaunch};
use crate::model::{Failure, Status};

/// What is known about one parameter of a kernel. A field that is `None` isn't checked.
#[derive(Debug, Default)]
pub struct KernelParameter {
    /// Its type, as a message shows it.
    text: String,
    is_pointer: Option<bool>,
    /// The size in bytes of each number that it holds or points to, and whether that is a floating-point number.
    element: Option<(usize, bool)>,
    /// The size in bytes of the parameter itself.
    bytes: Option<usize>,
}

impl KernelParameter {
    fn accepts(&self, argument: &KernelArgument) -> bool {
        let (kind, is_array) = (argument.kind, argument.is_array());
        let has_element = |element: (usize, bool)| match (kind, element) {
            // PTX doesn't distinguish pointers from integers.
            _ if is_array && self.is_pointer.is_none() => element == (8, false),
            // Floats of 16 bits are often handled as their bits, and OpenCL has no other way for `bf16`.
            (ElementType::F16 | ElementType::Bf16, (2, false)) | (ElementType::U16 | ElementType::I16, (2, true)) => {
                true
            }
            (ElementType::Bf16, _) => false,
            _ => element == (kind.bytes(), kind.is_float()),
        };
        self.bytes.is_none_or(|bytes| bytes == if is_array { 8 } else { argument.data_type().bytes() })
            && self.is_pointer.is_none_or(|is_pointer| is_pointer == is_array)
            && self.element.is_none_or(has_element)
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
    let (base, width) = base.split_at(base.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let element = match base.trim_start_matches("unsigned ").trim_start_matches('u') {
        // A pointer to `char` may point to anything.
        "char" if !is_pointer => Some((1, false)),
        "short" => Some((2, false)),
        "int" => Some((4, false)),
        "long" => Some((8, false)),
        "half" => Some((2, true)),
        "float" => Some((4, true)),
        "double" => Some((8, true)),
        _ => None,
    };
    // A vector of three takes the room of four.
    let width = width.parse::<u8>().map_or(1, |width| usize::from(width).next_power_of_two());
    let bytes = element.filter(|_| !is_pointer).map(|(bytes, _)| bytes * width);
    KernelParameter { text: format!("`{type_name}`"), is_pointer: Some(is_pointer), element, bytes }
}

/// Describes a parameter of an AMD code object, which doesn't tell floats from integers.
pub fn from_size(bytes: usize, is_pointer: bool) -> KernelParameter {
    let text = if is_pointer { "a pointer".into() } else { format!("a value of {bytes} bytes") };
    // A structure that wraps a pointer is passed by value, so a value of that size may stand for either.
    let is_pointer = (is_pointer || bytes != 8).then_some(is_pointer);
    KernelParameter { text, is_pointer, element: None, bytes: Some(bytes) }
}

/// Reads a kernel's parameters from PTX, which gives their sizes but not what a pointer points to.
pub fn from_ptx(ptx: &str, symbol: &str) -> Option<Vec<KernelParameter>> {
    let list = ptx.split_once(&format!(".entry {symbol}("))?.1.split_once(')')?.0;
    let parameter = |declaration: &str| {
        let number = |word: &str| Some((word.get(2..)?.parse::<usize>().ok()? / 8, word.chars().nth(1)?));
        let count = declaration.split('[').nth(1).and_then(|rest| rest.split(']').next()?.parse::<usize>().ok());
        let number = declaration.split_whitespace().filter(|word| word.starts_with('.')).find_map(number);
        let Some((size, class)) = number else { return KernelParameter::default() };
        let bytes = size * count.unwrap_or(1);
        // The class `b` stands for bits of any type.
        let (what, element) = match (count, class) {
            (Some(_), _) => ("a structure", None),
            (None, 'b') => ("a value", None),
            (None, 'f') => ("a float", Some((size, true))),
            (None, _) => ("an integer or pointer", Some((size, false))),
        };
        KernelParameter { text: format!("{what} of {bytes} bytes"), is_pointer: None, element, bytes: Some(bytes) }
    };
    Some(list.split(',').filter(|declaration| declaration.contains(".param")).map(parameter).collect())
}
