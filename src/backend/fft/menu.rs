//! The plans that the FFT backend offers on this machine.

use super::generator::{Candidates, KNOBS, Library, Plan, Target};
use super::protocol::Probe;
use super::tuner;
use crate::backend::device::protocol::Api;
use crate::backend::device::select;
use crate::config::grid::{AxisProvider, Eligibility};
use crate::model::{Bindings, Key, Result, Value};

#[derive(Debug)]
pub struct Plans(pub Target);

/// The libraries for a kind of device, its default first.
pub fn libraries(api: Api) -> Result<Vec<(Library, Probe)>> {
    let loaded = |library: Library| Ok((library, select::ask_worker(library.name(), "library")?));
    match api {
        Api::Cpu => {
            let built_in = format!("built into runner {}", env!("CARGO_PKG_VERSION"));
            Ok(vec![(Library::Rustfft, Ok(built_in)), loaded(Library::Fftw)?])
        }
        Api::Cuda => Ok(vec![loaded(Library::Cufft)?]),
        Api::Opencl => Ok(Vec::new()),
    }
}

impl AxisProvider for Plans {
    fn names(&self) -> &[&str] {
        &KNOBS
    }

    fn values(&self, name: &str, known: &Bindings) -> Result<Vec<Value>> {
        Candidates::new(known, &self.0)?.offers(name, known)
    }

    fn prospect(&self, point: &Bindings) -> Eligibility {
        let judge = |candidates: Candidates<'_>| {
            Ok(match candidates.plan(point)? {
                Err(reason) => Eligibility::Rejected(reason),
                Ok(Plan::Generated(_)) if !candidates.is_default(point)? => Eligibility::Ordinary,
                Ok(plan) => Eligibility::Favourite(Key::of(&(&candidates.problem, format!("{plan:?}")))),
            })
        };
        // Bad values are reported once the point is checked, which a favourite is soon.
        Candidates::new(point, &self.0).and_then(judge).unwrap_or_else(|_| Eligibility::Favourite(Key::of(point)))
    }

    fn rows(&self, file: &serde_json::Value) -> Option<Result<Vec<Bindings>>> {
        file.get("problems").is_some().then(|| tuner::rows(file))
    }
}
