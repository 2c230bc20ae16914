//! NVIDIA's run-time compiler. It is loaded here and not through cudarc, which looks for one major
//! version only, and only on the loader's path.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use libloading::Library;
use serde::{Deserialize, Serialize};

use super::protocol::{Array, Routine};
use super::signature;
use crate::backend::compile::worker::{Compile, build_failure};
use crate::host::{disk, libraries};
use crate::model::{Failure, Status};

type Handle = *mut c_void;

pub struct Nvrtc {
    library: Library,
    _builtins: Vec<Library>,
    pub version: (i32, i32),
    /// The toolkit's headers, where they lie beside it.
    headers: Option<PathBuf>,
}

/// What is cached: this as a line of JSON, then the cubin or PTX.
#[derive(Serialize, Deserialize)]
pub struct Symbols(pub Vec<String>);

/// Calls a function of the library and turns its status into a `Result`.
macro_rules! call {
    ($nvrtc:expr, $name:literal, $($argument:expr => $type:ty),*) => {
        // SAFETY: the types are those in nvrtc.h, and every pointer is to something live.
        unsafe {
            match $nvrtc.library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name).map(|function| function($($argument),*)) {
                Ok(0) => Ok(()),
                Ok(status) => Err(Failure::new(Status::BuildFailed, format!("{} failed with status {status}", $name))),
                Err(error) => Err(Failure::new(Status::BuildFailed, error)),
            }
        }
    };
}

impl Nvrtc {
    /// The newest NVRTC whose code a driver for CUDA `driver_major` can load.
    pub fn find(driver_major: i32) -> Result<Self, String> {
        let open = |major| libraries::cuda_files(&format!("libnvrtc.so.{major}")).iter().find_map(|it| Self::open(it));
        (12..=driver_major).rev().find_map(open).ok_or_else(|| {
            let wheel = if driver_major >= 13 { "nvidia-cuda-nvrtc" } else { "nvidia-cuda-nvrtc-cu12" };
            format!(
                "NVRTC (libnvrtc.so.{}) is missing; run `pip install {wheel}`, or set CUDA_HOME to a CUDA toolkit",
                driver_major.max(12)
            )
        })
    }

    fn open(path: &Path) -> Option<Self> {
        let folder = path.parent().filter(|folder| folder.is_absolute());
        // It asks the loader for its built-ins by name, which finds them only if they are loaded.
        let siblings = folder.into_iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let builtins =
            siblings.filter(|entry| entry.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so."));
        // SAFETY: these are NVIDIA's libraries, in a process that exists to load them.
        let (builtins, library) = unsafe {
            (builtins.filter_map(|entry| Library::new(entry.path()).ok()).collect(), Library::new(path).ok()?)
        };
        let headers = folder.map(|folder| folder.join("../include")).filter(|headers| headers.is_dir());
        let mut nvrtc = Self { library, _builtins: builtins, version: (0, 0), headers };
        let (mut major, mut minor) = (0, 0);
        call!(nvrtc, "nvrtcVersion", &raw mut major => *mut c_int, &raw mut minor => *mut c_int).ok()?;
        nvrtc.version = (major, minor);
        Some(nvrtc)
    }

    /// `sm_90` where it knows the device, or else the PTX that the driver can compile for it.
    pub fn target(&self, capability: i32) -> Result<String, String> {
        let mut count = 0;
        call!(self, "nvrtcGetNumSupportedArchs", &raw mut count => *mut c_int).map_err(|failure| failure.reason)?;
        let mut known = vec![0; count as usize];
        call!(self, "nvrtcGetSupportedArchs", known.as_mut_ptr() => *mut c_int).map_err(|failure| failure.reason)?;
        match known.into_iter().filter(|known| *known <= capability).max() {
            Some(best) if best == capability => Ok(format!("sm_{best}")),
            Some(best) => Ok(format!("compute_{best}")),
            None => Err(format!(
                "NVRTC {} no longer compiles for sm_{capability}; run `pip install nvidia-cuda-nvrtc-cu12` and remove the newer one",
                self.version.0
            )),
        }
    }

    /// The log, the PTX or the cubin of a program.
    fn fetch(&self, program: Handle, what: &str) -> Result<Vec<u8>, Failure> {
        let mut size = 0;
        match what {
            "log" => call!(self, "nvrtcGetProgramLogSize", program => Handle, &raw mut size => *mut usize),
            "ptx" => call!(self, "nvrtcGetPTXSize", program => Handle, &raw mut size => *mut usize),
            _ => call!(self, "nvrtcGetCUBINSize", program => Handle, &raw mut size => *mut usize),
        }?;
        let mut bytes = vec![0; size];
        match what {
            _ if size == 0 => Ok(()),
            "log" => call!(self, "nvrtcGetProgramLog", program => Handle, bytes.as_mut_ptr() => *mut u8),
            "ptx" => call!(self, "nvrtcGetPTX", program => Handle, bytes.as_mut_ptr() => *mut u8),
            _ => call!(self, "nvrtcGetCUBIN", program => Handle, bytes.as_mut_ptr() => *mut u8),
        }?;
        Ok(bytes)
    }

    fn build(&self, program: Handle, routine: &Routine, target: &str) -> Result<Vec<u8>, Failure> {
        // Naming a kernel this way works for C++ and templates as well as for `extern "C"`.
        let names = routine.launches.iter().map(|launch| c_string(&launch.name)).collect::<Result<Vec<_>, _>>()?;
        names.iter().try_for_each(
            |name| call!(self, "nvrtcAddNameExpression", program => Handle, name.as_ptr() => *const c_char),
        )?;
        let names_target =
            routine.unit.flags.iter().any(|flag| flag.starts_with("-arch") || flag.starts_with("--gpu-architecture"));
        let own = [
            (!names_target).then(|| format!("--gpu-architecture={target}")),
            self.headers.as_ref().map(|headers| format!("-I{}", headers.display())),
        ];
        let options = routine
            .unit
            .flags
            .iter()
            .chain(own.iter().flatten())
            .map(|option| c_string(option))
            .collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        if call!(self, "nvrtcCompileProgram", program => Handle, pointers.len() as c_int => c_int, pointers.as_ptr() => *const *const c_char).is_err() {
            return Err(build_failure(String::from_utf8_lossy(&self.fetch(program, "log")?).replace('\0', "")));
        }
        let ptx = self.fetch(program, "ptx")?;
        let mut symbols = Vec::new();
        for (name, launch) in names.iter().zip(&routine.launches) {
            let mut lowered = ptr::null();
            call!(self, "nvrtcGetLoweredName", program => Handle, name.as_ptr() => *const c_char, &raw mut lowered => *mut *const c_char)?;
            // SAFETY: on success it points to a string that lives as long as the program.
            let symbol = unsafe { CStr::from_ptr(lowered) }.to_string_lossy().into_owned();
            signature::from_ptx(&String::from_utf8_lossy(&ptx), &symbol)
                .map_or(Ok(()), |parameters| signature::check(launch, &parameters))?;
            symbols.push(symbol);
        }
        let code = Some(self.fetch(program, "cubin")?).filter(|cubin| !cubin.is_empty()).unwrap_or(ptx);
        Ok([serde_json::to_vec(&Symbols(symbols)).map_err(Failure::failed)?, vec![b'\n'], code].concat())
    }
}

pub fn c_string(text: &str) -> Result<CString, Failure> {
    CString::new(text).map_err(|_| Failure::new(Status::BuildFailed, "the source or a flag holds a NUL character"))
}

/// NVRTC, set to compile for one device.
pub struct Targeted(pub Nvrtc, pub String);

impl Compile for Targeted {
    fn compile(&self, routine: &Routine, _: &[Array]) -> Result<(), Failure> {
        let Self(nvrtc, target) = self;
        let source = c_string(&routine.unit.source)?;
        let mut program: Handle = ptr::null_mut();
        call!(nvrtc, "nvrtcCreateProgram", &raw mut program => *mut Handle, source.as_ptr() => *const c_char, c"kernel.cu".as_ptr() => *const c_char,
            0 => c_int, ptr::null() => *const c_void, ptr::null() => *const c_void)?;
        let built = nvrtc.build(program, routine, target);
        call!(nvrtc, "nvrtcDestroyProgram", &raw mut program => *mut Handle)?;
        disk::write_atomically(&routine.unit.artifact, &built?).map_err(Failure::failed)
    }
}
