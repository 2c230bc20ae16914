//! Lets the compile worker call the devices' compilers.

use crate::backend::device::protocol::{Array, Routine};
use crate::backend::{compile, device};
use crate::model::Failure;

impl<C: device::Compile> compile::worker::Compile for C {
    fn compile(&self, routine: &Routine, arrays: &[Array]) -> Result<(), Failure> {
        device::Compile::compile(self, routine, &arrays.iter().map(Array::bytes).collect::<Vec<_>>())
    }
}
