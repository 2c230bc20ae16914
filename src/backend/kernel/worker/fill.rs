//! Makes the initial content of arrays: poison, a constant, random numbers, or the content of a file.

use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::backend::device::element::{Element, with_type};
use crate::backend::device::memory::Memory;
use crate::backend::kernel::npy::Npy;
use crate::backend::kernel::protocol::{ArraySpec, Fill};
use crate::model::Failure;

pub fn initial(array: &ArraySpec) -> Result<Memory, Failure> {
    if let Fill::File(path) = &array.fill {
        return from_file(array, path);
    }
    let mut memory = Memory::zeroed(array.bytes() as usize)?;
    with_type!(array.kind, generate(&mut memory, array));
    Ok(memory)
}

pub fn from_file(array: &ArraySpec, path: &Path) -> Result<Memory, Failure> {
    let mut memory = Memory::zeroed(array.bytes() as usize)?;
    Npy::open(path).map_err(Failure::failed)?.read_into(&mut memory).map_err(Failure::failed)?;
    Ok(memory)
}

fn generate<T: Element>(memory: &mut Memory, array: &ArraySpec) {
    let elements = memory.elements_mut::<T>();
    match array.fill {
        Fill::Constant(bits) => elements.fill(bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()])),
        Fill::Pattern(ref bytes) => {
            let values = bytemuck::cast_slice_mut::<T, u8>(elements).chunks_exact_mut(bytes.len());
            values.for_each(|value| value.copy_from_slice(bytes));
        }
        Fill::Random { seed, range: [low, high] } => {
            let mut random = Pcg64Mcg::seed_from_u64(seed);
            let round = |number: f64| if array.kind.is_float() { number } else { number.floor() };
            elements.fill_with(|| T::from_f64(round(low + (high - low) * random.random::<f64>())));
            // Floats of 16 bits are so coarse that many numbers round up to the end of the range, which is excluded.
            if array.kind.is_float() && size_of::<T>() == 2 {
                elements.iter_mut().filter(|value| value.to_f64() >= high).for_each(|value| *value = T::from_f64(low));
            }
        }
        Fill::Poison | Fill::File(_) => elements.fill(T::POISON),
    }
}
