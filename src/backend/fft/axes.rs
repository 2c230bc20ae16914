//! Offers the plans that this machine can run as the values of the FFT backend's axes.

use super::generator::{Candidates, FftLibrary, FftPlan, FftTarget, PLAN_PARAMETERS};
use super::protocol::LibraryProbe;
use super::{rocfft, task};
use crate::backend::device::protocol::Api;
use crate::backend::device::select;
use crate::config::grid::{AxisProvider, Eligibility};
use crate::model::{Bindings, Key, Result, Value};

#[derive(Debug)]
pub struct FftAxes {
    pub target: FftTarget,
}

/// The FFT libraries for a device, the default one first. Each has its version, or why it is missing.
pub fn libraries(api: Api, index: usize) -> Result<Vec<(FftLibrary, LibraryProbe)>> {
    // A library is loaded as a worker would load it, whatever threading the user's environment selects.
    let probe = |library: FftLibrary| {
        Ok((library, select::probe_in_child(library.name(), index, "library", task::thread_variables(1))?))
    };
    match api {
        Api::Cpu => {
            let built_in = format!("built into runner {}", env!("CARGO_PKG_VERSION"));
            Ok(vec![(FftLibrary::Rustfft, Ok(built_in)), probe(FftLibrary::Fftw)?, probe(FftLibrary::Mkl)?])
        }
        Api::Cuda => Ok(vec![probe(FftLibrary::Cufft)?]),
        Api::Hip => Ok(vec![probe(FftLibrary::Hipfft)?]),
        Api::Opencl => Ok(Vec::new()),
    }
}

impl AxisProvider for FftAxes {
    fn names(&self) -> &[&str] {
        &PLAN_PARAMETERS
    }

    fn values(&self, name: &str, known: &Bindings) -> Result<Vec<Value>> {
        Candidates::new(known, &self.target)?.offered_values(name, known)
    }

    fn prospect(&self, point: &Bindings) -> Eligibility {
        // A search starts with each library and with the default generated kernels.
        let classify = |candidates: Candidates<'_>| {
            Ok(match candidates.plan(point)? {
                Err(reason) => Eligibility::Rejected(reason),
                Ok(FftPlan::Generated(_)) if !candidates.is_default(point)? => Eligibility::Ordinary,
                Ok(plan) => {
                    let threads = candidates.cpu_threads(point)?;
                    Eligibility::Favourite(Key::of(&(&candidates.problem, format!("{plan:?}"), threads)))
                }
            })
        };
        // An invalid value is reported only when its point is checked. Making the point a favourite has that happen
        // early.
        Candidates::new(point, &self.target)
            .and_then(classify)
            .unwrap_or_else(|_| Eligibility::Favourite(Key::of(point)))
    }

    fn counts_cores(&self, name: &str) -> bool {
        name == "threads" && self.target.device.api == Api::Cpu
    }

    fn rows(&self, file: &serde_json::Value) -> Option<Result<Vec<Bindings>>> {
        file.get("problems").is_some().then(|| rocfft::rows(file))
    }
}
