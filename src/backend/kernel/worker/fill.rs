//! The initial content of arrays.

use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::backend::device::memory::{Memory, Plain, with_type};
use crate::backend::device::protocol::{Array, Fill};
use crate::backend::kernel::npy::Npy;
use crate::model::Failure;

pub fn initial(array: &Array) -> Result<Memory, Failure> {
    if let Fill::File(path) = &array.fill {
        return from_file(array, path);
    }
    let mut memory = Memory::zeroed(array.bytes() as usize)?;
    with_type!(array.kind, generate(&mut memory, array));
    Ok(memory)
}

pub fn from_file(array: &Array, path: &Path) -> Result<Memory, Failure> {
    let mut memory = Memory::zeroed(array.bytes() as usize)?;
    Npy::open(path).map_err(Failure::failed)?.read_into(&mut memory).map_err(Failure::failed)?;
    Ok(memory)
}

fn generate<T: Plain>(memory: &mut Memory, array: &Array) {
    match array.fill {
        Fill::Constant(bits) => memory
            .chunks_exact_mut(size_of::<T>())
            .for_each(|element| element.copy_from_slice(&bits.to_le_bytes()[..size_of::<T>()])),
        Fill::Random { seed, range: [low, high] } => {
            let mut random = Pcg64Mcg::seed_from_u64(seed);
            let draw = |share: f64| low + (high - low) * share;
            let round = |number: f64| if array.kind.is_float() { number } else { number.floor() };
            memory.elements_mut().fill_with(|| T::from_f64(round(draw(random.random()))));
        }
        Fill::Poison | Fill::File(_) => memory.elements_mut().fill(T::POISON),
    }
}
