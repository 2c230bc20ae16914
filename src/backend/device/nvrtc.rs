//! NVRTC, NVIDIA's run-time compiler. It is loaded here and not through cudarc, which looks for only one major version,
//! and only on the loader's path.
//!
//! A compiled artifact is one line of JSON that lists the mangled name of each launch's kernel, followed by the cubin
//! or the PTX.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use libloading::Library;

use super::interface::build_failure;
use super::protocol::Routine;
use super::{Compile, artifact, signature};
use crate::host::libraries;
use crate::model::{Failure, Status};

type Handle = *mut c_void;

pub struct Nvrtc {
    library: Library,
    _builtins: Vec<Library>,
    pub version: (i32, i32),
    /// The toolkit's include folder, if there is one beside the library.
    headers: Option<PathBuf>,
}

/// Calls a function of the library and turns its status into a `Result`. Each argument is written `value => C type`.
macro_rules! call {
    ($nvrtc:expr, $name:expr, $($argument:expr => $type:ty),*) => {
        // SAFETY: the types are those in nvrtc.h, and every pointer is to something live.
        unsafe {
            match $nvrtc.library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name).map(|it| it($($argument),*)) {
                Ok(0) => Ok(()),
                Ok(status) => Err(Failure::new(Status::BuildFailed, format!("{} failed with status {status}", $name))),
                Err(error) => Err(Failure::new(Status::BuildFailed, error)),
            }
        }
    };
}

impl Nvrtc {
    /// Loads the newest NVRTC whose output a driver for CUDA `driver_major` can load.
    pub fn find(driver_major: i32) -> Result<Self, String> {
        let open = |major| libraries::cuda_files(&format!("libnvrtc.so.{major}")).iter().find_map(|it| Self::open(it));
        (12..=driver_major).rev().find_map(open).ok_or_else(|| {
            let wheel = if driver_major >= 13 { "nvidia-cuda-nvrtc" } else { "nvidia-cuda-nvrtc-cu12" };
            let remedy = format!("run `pip install {wheel}`, or set CUDA_HOME to a CUDA toolkit");
            format!("NVRTC (libnvrtc.so.{}) is missing; {remedy}", driver_major.max(12))
        })
    }

    fn open(path: &Path) -> Option<Self> {
        let folder = path.parent().filter(|folder| folder.is_absolute());
        // NVRTC opens its built-ins library by bare name. Outside the loader's path, that works only if it is already
        // loaded.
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

    /// The architecture to compile for. That is the device's own, such as `sm_90`, if NVRTC supports it. Otherwise it
    /// is the newest older one as PTX, such as `compute_89`, which the driver then compiles for the device.
    pub fn target(&self, capability: i32) -> Result<String, String> {
        let mut count = 0;
        call!(self, "nvrtcGetNumSupportedArchs", &raw mut count => *mut c_int).map_err(|failure| failure.reason)?;
        let mut known = vec![0; count as usize];
        call!(self, "nvrtcGetSupportedArchs", known.as_mut_ptr() => *mut c_int).map_err(|failure| failure.reason)?;
        match known.into_iter().filter(|known| *known <= capability).max() {
            Some(best) if best == capability => Ok(format!("sm_{best}")),
            Some(best) => Ok(format!("compute_{best}")),
            None => Err(format!(
                "NVRTC {} no longer compiles for sm_{capability}; run `pip install nvidia-cuda-nvrtc-cu12` and remove \
                 the newer one",
                self.version.0
            )),
        }
    }

    /// Fetches one output of a compilation. `output` is `ProgramLog`, `PTX` or `CUBIN`, as in NVRTC's function names.
    fn fetch(&self, program: Handle, output: &str) -> Result<Vec<u8>, Failure> {
        let (get_size, get, mut size) = (format!("nvrtcGet{output}Size"), format!("nvrtcGet{output}"), 0);
        call!(self, get_size.as_str(), program => Handle, &raw mut size => *mut usize)?;
        let mut bytes = vec![0; size];
        if size > 0 {
            call!(self, get.as_str(), program => Handle, bytes.as_mut_ptr() => *mut u8)?;
        }
        Ok(bytes)
    }

    /// Compiles a program, checks the launches' arguments against it, and returns the content of its artifact.
    fn build(&self, program: Handle, routine: &Routine, target: &str) -> Result<Vec<u8>, Failure> {
        // Name expressions find C++ functions and template instances as well as `extern "C"` kernels.
        let names = routine.launches.iter().map(|launch| c_string(&launch.name)).collect::<Result<Vec<_>, _>>()?;
        for name in &names {
            call!(self, "nvrtcAddNameExpression", program => Handle, name.as_ptr() => *const c_char)?;
        }
        let mut flags = routine.unit.flags.clone();
        if !flags.iter().any(|flag| flag.starts_with("-arch") || flag.starts_with("--gpu-architecture")) {
            flags.push(format!("--gpu-architecture={target}"));
        }
        flags.extend(self.headers.as_ref().map(|headers| format!("-I{}", headers.display())));
        let options = flags.iter().map(|flag| c_string(flag)).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (count, list) = (pointers.len() as c_int, pointers.as_ptr());
        if call!(self, "nvrtcCompileProgram", program => Handle, count => c_int, list => *const *const c_char).is_err()
        {
            return Err(build_failure(String::from_utf8_lossy(&self.fetch(program, "ProgramLog")?).replace('\0', "")));
        }
        let ptx = self.fetch(program, "PTX")?;
        let mut symbols = Vec::new();
        for (name, launch) in names.iter().zip(&routine.launches) {
            let mut lowered = ptr::null();
            call!(self, "nvrtcGetLoweredName", program => Handle, name.as_ptr() => *const c_char,
                &raw mut lowered => *mut *const c_char)?;
            // SAFETY: on success it points to a string that lives as long as the program.
            let symbol = unsafe { CStr::from_ptr(lowered) }.to_string_lossy().into_owned();
            signature::from_ptx(&String::from_utf8_lossy(&ptx), &symbol)
                .map_or(Ok(()), |parameters| signature::check(launch, &parameters))?;
            symbols.push(symbol);
        }
        let code = Some(self.fetch(program, "CUBIN")?).filter(|cubin| !cubin.is_empty()).unwrap_or(ptx);
        Ok([serde_json::to_vec(&symbols).map_err(Failure::failed)?, vec![b'\n'], code].concat())
    }
}

pub fn c_string(text: &str) -> Result<CString, Failure> {
    CString::new(text).map_err(|_| Failure::new(Status::BuildFailed, "the source or a flag holds a NUL character"))
}

/// NVRTC, with the architecture that it compiles for.
pub struct CudaCompiler(pub Nvrtc, pub String);

impl Compile for CudaCompiler {
    fn compile(&self, routine: &Routine, _: &[u64]) -> Result<(), Failure> {
        let Self(nvrtc, target) = self;
        let source = c_string(&routine.unit.source)?;
        let mut program: Handle = ptr::null_mut();
        call!(nvrtc, "nvrtcCreateProgram", &raw mut program => *mut Handle, source.as_ptr() => *const c_char,
            c"kernel.cu".as_ptr() => *const c_char, 0 => c_int,
            ptr::null() => *const c_void, ptr::null() => *const c_void)?;
        let built = nvrtc.build(program, routine, target);
        call!(nvrtc, "nvrtcDestroyProgram", &raw mut program => *mut Handle)?;
        artifact::write(&routine.unit.artifact, &built?).map_err(Failure::failed)
    }
}
