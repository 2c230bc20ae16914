//! Turns `[backend.kernel.args]` into a kernel's scalars and arrays, with each array's initial data and checks.

use std::path::Path;

use super::npy::Npy;
use super::protocol::{ArrayChecks, ArrayRole, ArraySpec, Fill};
use super::table::{ArgTable, KernelTable};
use crate::backend::device::protocol::{Api, ArgumentValue, DataType, ElementType, KernelArgument, Packing};
use crate::config::experiment::Case;
use crate::model::{Error, Key, Result, Value};

#[derive(Default)]
pub struct KernelArguments {
    all: Vec<KernelArgument>,
    /// The values of `__constant__` variables. A launch gets one as an argument only if it asks for it by name.
    pub symbols: Vec<KernelArgument>,
    pub arrays: Vec<ArraySpec>,
    /// What each of `arrays` must satisfy after the kernel has run.
    pub checks: Vec<ArrayChecks>,
}

impl KernelArguments {
    pub fn resolve(table: &KernelTable, case: &Case, api: Api) -> Result<Self> {
        let mut resolved = Self::default();
        // A set-up kernel that lists no `args` gets every argument, but no symbol.
        let is_set_up = |name: &String, by_default: bool| {
            table
                .setup
                .as_ref()
                .is_some_and(|setup| setup.args.as_ref().map_or(by_default, |names| names.contains(name)))
        };
        for (name, arg) in &table.args {
            let locate =
                |error: Error| case.error_at(&format!("args.{name}"), error.with_context(format!("argument `{name}`")));
            check_layout(arg, api).map_err(locate)?;
            let argument = resolved.add(name, arg, arg.role, table, is_set_up(name, true)).map_err(locate)?;
            resolved.all.push(argument);
        }
        for (name, arg) in &table.symbols {
            let locate = |error: Error| {
                case.error_at(&format!("symbols.{name}"), error.with_context(format!("symbol `{name}`")))
            };
            check_symbol(arg, api).map_err(locate)?;
            let symbol = resolved.add(name, arg, Some(ArrayRole::In), table, is_set_up(name, false)).map_err(locate)?;
            resolved.symbols.push(symbol);
        }
        Ok(resolved)
    }

    /// The arguments with these names, or all of them if no names are given.
    pub fn select(&self, names: Option<&[String]>) -> Result<Vec<KernelArgument>> {
        names.map_or_else(|| Ok(self.all.clone()), |names| names.iter().map(|name| self.named(name).cloned()).collect())
    }

    fn named(&self, name: &str) -> Result<&KernelArgument> {
        let known = || self.all.iter().chain(&self.symbols);
        let found = known().find(|argument| argument.name == name);
        found.ok_or_else(|| Error::unknown_name("argument", name, known().map(|argument| &argument.name)))
    }

    /// The indices of the two arrays that an item of `swap` names.
    pub fn swap_pair(&self, names: &[String]) -> Result<[usize; 2]> {
        let bindings = names.iter().map(|name| Ok(self.named(name)?.binding.clone())).collect::<Result<Vec<_>>>()?;
        let is_alike = |a: &ArraySpec, b: &ArraySpec| a.kind == b.kind && a.bytes() == b.bytes();
        match bindings[..] {
            [ArgumentValue::Array(a), ArgumentValue::Array(b)] if is_alike(&self.arrays[a], &self.arrays[b]) => {
                Ok([a, b])
            }
            _ => Err(Error::input(format!("can't swap {}", names.join(" and ")))
                .help("each item of `swap` names two arrays of one type and size")),
        }
    }

    /// Resolves an argument, and adds its array if it has one.
    /// `is_set_up` says whether the set-up kernel receives this argument, and so may give it its initial data.
    fn add(
        &mut self,
        name: &str,
        arg: &ArgTable,
        role: Option<ArrayRole>,
        table: &KernelTable,
        is_set_up: bool,
    ) -> Result<KernelArgument> {
        let file = arg.file.as_deref().map(Npy::open).transpose()?;
        let stored_type = file.as_ref().map(|file| DataType { kind: file.kind, packing: None });
        let Some(data_type @ DataType { kind, packing }) = arg.r#type.or(stored_type) else {
            return Err(Error::input("it has no `type`").help("add one, such as `type = \"f32\"`"));
        };
        let components = packing.map(|_| data_type.components() as u64);
        let extents = arg.shape.as_ref().map(|shape| shape.as_slice().iter().map(|extent| extent.get()));
        let shape = extents.map(|extents| extents.chain(components).collect());
        let binding = match (kind, &arg.value, shape.or(file.map(|file| file.shape))) {
            (ElementType::Pass, None, None) => ArgumentValue::Pass,
            (ElementType::Pass, ..) => {
                return Err(Error::input("the index of the pass has no `value` or `shape`").help("remove it"));
            }
            (_, Some(value), None) if packing.is_some() => ArgumentValue::Bytes(encode_packed(data_type, value)?),
            (_, Some(value), None) => ArgumentValue::Bits(encode(kind, value)?),
            (_, None, Some(shape)) => {
                let fill = fill(name, data_type, arg)?;
                let has_data = is_set_up || !matches!(fill, Fill::Poison);
                let role = role.unwrap_or(if has_data { ArrayRole::Inout } else { ArrayRole::Out });
                if !has_data && matches!(role, ArrayRole::In | ArrayRole::Inout) {
                    return Err(Error::input("it is read, but has no initial data")
                        .help("give it a `fill`, a `file` or a `setup` kernel"));
                }
                let is_complex = packing == Some(Packing::Complex);
                let array = ArraySpec { name: name.into(), kind, shape, fill, role, is_complex };
                if arg.shape.is_none() && !array.bytes().is_multiple_of(data_type.bytes() as u64) {
                    return Err(Error::input(format!("its file doesn't hold a whole number of {data_type}"))
                        .help("change the file or the `type`"));
                }
                [&arg.file, &arg.expect].into_iter().flatten().try_for_each(|path| check_file(path, &array))?;
                self.checks.push(array_checks(kind, arg, table));
                self.arrays.push(array);
                ArgumentValue::Array(self.arrays.len() - 1)
            }
            _ => {
                return Err(Error::input("it is neither a scalar nor an array")
                    .help("give a scalar a `value`, and an array a `shape` or a `file`"));
            }
        };
        Ok(KernelArgument { name: name.into(), kind, binding, packing })
    }
}

fn encode(kind: ElementType, value: &Value) -> Result<u64> {
    kind.encode(value).ok_or_else(|| {
        Error::input(format!("`{value}` is not a number that fits in {}", kind.name()))
            .help("change the value or the `type`")
    })
}

/// The bytes of a complex number or a vector. A single number is the real part of one, or every component of the other.
fn encode_packed(data_type: DataType, value: &Value) -> Result<Vec<u8>> {
    let (kind, count) = (data_type.kind, data_type.components());
    let components = match value {
        Value::List(items) if items.len() == count => items.to_vec(),
        Value::List(items) => {
            return Err(Error::input(format!("{data_type} has {count} components, but {value} has {}", items.len()))
                .help("change the value or the `type`"));
        }
        _ if data_type.packing == Some(Packing::Complex) => vec![value.clone(), Value::Int(0)],
        _ => vec![value.clone(); count],
    };
    let bits = components.iter().map(|component| encode(kind, component)).collect::<Result<Vec<_>>>()?;
    Ok(bits.into_iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(kind.bytes())).collect())
}

/// Runner lays out vectors without gaps, as CUDA and HIP do. OpenCL pads those of three components.
fn check_layout(arg: &ArgTable, api: Api) -> Result<()> {
    match arg.r#type {
        Some(DataType { kind, packing: Some(Packing::Vector(3)) }) if api == Api::Opencl => {
            Err(Error::input("in OpenCL, a vector of three components takes the room of four")
                .help(format!("write `type = \"{}x4\"`", kind.name())))
        }
        _ => Ok(()),
    }
}

fn check_symbol(arg: &ArgTable, api: Api) -> Result<()> {
    if !api.has_cuda_syntax() {
        return Err(Error::input("only CUDA and HIP kernels have symbols that can be set")
            .help("pass it under `args`; an OpenCL parameter may be `__constant`"));
    }
    let has_checks = arg.expect.is_some() || arg.min.or(arg.max).or(arg.conserve).is_some();
    if has_checks
        || arg.role.is_some_and(|role| role != ArrayRole::In)
        || arg.r#type.is_some_and(|it| it.kind == ElementType::Pass)
    {
        return Err(Error::input("a symbol is written once, and never read back")
            .help("pass it under `args` if it changes, or if it is a result"));
    }
    Ok(())
}

fn fill(name: &str, data_type: DataType, arg: &ArgTable) -> Result<Fill> {
    let kind = data_type.kind;
    match (&arg.file, &arg.fill) {
        (Some(_), Some(_)) => Err(Error::input("it has both a `file` and a `fill`").help("keep one")),
        (Some(path), None) => Ok(Fill::File(path.0.clone())),
        (None, None) => Ok(Fill::Poison),
        (None, Some(value)) if value.as_str() == Some("random") => {
            let range = arg.range.unwrap_or([0.0, if kind.is_float() { 1.0 } else { 100.0 }]);
            if range[0] >= range[1] || !(range[1] - range[0]).is_finite() {
                return Err(Error::input("its `range` is empty or endless").help("write `range = [low, high]`"));
            }
            if matches!(kind, ElementType::F16 | ElementType::Bf16) {
                range.into_iter().try_for_each(|end| encode(kind, &end.into()).map(drop))?;
            }
            Ok(Fill::Random { seed: arg.seed.unwrap_or(Key::of(&name).0), range })
        }
        (None, Some(value)) if data_type.packing.is_some() => encode_packed(data_type, value).map(Fill::Pattern),
        (None, Some(value)) => {
            encode(kind, value).map(Fill::Constant).map_err(|error| error.help("`fill` is a number or \"random\""))
        }
    }
}

/// Checks that a `.npy` file has the type and size of `array`. Its shape may differ.
fn check_file(path: &Path, array: &ArraySpec) -> Result<()> {
    let file = Npy::open(path)?;
    let stored = ArraySpec { kind: file.kind, shape: file.shape, ..array.clone() };
    // Without a package that adds bfloat16 to NumPy, such an array can be saved only as its bits.
    let is_bits = (stored.kind, array.kind) == (ElementType::U16, ElementType::Bf16);
    if (stored.kind == array.kind || is_bits) && stored.bytes() == array.bytes() && array.bytes() > 0 {
        return Ok(());
    }
    let describe = |array: &ArraySpec| format!("{} of shape {:?}", array.kind.name(), array.shape);
    Err(Error::input(format!("{} holds {}, but the array is {}", path.display(), describe(&stored), describe(array)))
        .help("make them agree, and not empty"))
}

/// An argument's own tolerances take precedence over the table's, which apply only to floating-point arrays.
fn array_checks(kind: ElementType, arg: &ArgTable, table: &KernelTable) -> ArrayChecks {
    let (rtol, atol) = match kind {
        ElementType::F16 => (table.rtol.unwrap_or(2e-3), table.atol.unwrap_or(1e-5)),
        ElementType::Bf16 => (table.rtol.unwrap_or(1.6e-2), table.atol.unwrap_or(1e-5)),
        ElementType::F32 => (table.rtol.unwrap_or(1e-5), table.atol.unwrap_or(1e-6)),
        ElementType::F64 => (table.rtol.unwrap_or(1e-10), table.atol.unwrap_or(1e-12)),
        _ => (0.0, 0.0),
    };
    let expect = arg.expect.as_ref().map(|path| path.0.clone());
    let (rtol, atol) = (arg.rtol.unwrap_or(rtol), arg.atol.unwrap_or(atol));
    ArrayChecks { min: arg.min, max: arg.max, conserve: arg.conserve, expect, rtol, atol }
}
