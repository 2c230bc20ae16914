//! The plans that the FFT backend offers on this machine.

use super::tuner;
use crate::backend::devices;
use crate::error::Result;
use crate::fft::{Candidates, KNOBS, Library, Plan, Target};
use crate::grid::{Menu, Prospect};
use crate::model::{Bindings, Key, Value};
use crate::protocol::fft::Probe;
use crate::protocol::kernel::Api;

#[derive(Debug)]
pub struct Plans(pub Target);

/// The libraries for a kind of device, its default first.
pub fn libraries(api: Api) -> Result<Vec<(Library, Probe)>> {
    let loaded = |library: Library| Ok((library, devices::ask_worker(library.name(), "library")?));
    match api {
        Api::Cpu => {
            let built_in = format!("built into runner {}", env!("CARGO_PKG_VERSION"));
            Ok(vec![(Library::Rustfft, Ok(built_in)), loaded(Library::Fftw)?])
        }
        Api::Cuda => Ok(vec![loaded(Library::Cufft)?]),
        Api::Opencl => Ok(Vec::new()),
    }
}

impl Menu for Plans {
    fn names(&self) -> &[&str] {
        &KNOBS
    }

    fn values(&self, name: &str, known: &Bindings) -> Result<Vec<Value>> {
        Candidates::new(known, &self.0)?.offers(name, known)
    }

    fn prospect(&self, point: &Bindings) -> Prospect {
        let judge = |candidates: Candidates<'_>| {
            Ok(match candidates.plan(point)? {
                Err(reason) => Prospect::Rejected(reason),
                Ok(Plan::Generated(_)) if !candidates.is_default(point)? => Prospect::Ordinary,
                Ok(plan) => Prospect::Favourite(Key::of(&(&candidates.problem, format!("{plan:?}")))),
            })
        };
        // Bad values are reported once the point is checked, which a favourite is soon.
        Candidates::new(point, &self.0).and_then(judge).unwrap_or_else(|_| Prospect::Favourite(Key::of(point)))
    }

    fn rows(&self, file: &serde_json::Value) -> Option<Result<Vec<Bindings>>> {
        file.get("problems").is_some().then(|| tuner::rows(file))
    }
}
