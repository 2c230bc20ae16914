//! The run-time compilers NVRTC and hiprtc, whose functions differ only in their prefix and their outputs.
//!
//! A compiled artifact is one line of JSON that lists the mangled name of each launch's kernel and then of each symbol,
//! followed by the cubin, PTX or code object.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr;

use indexmap::IndexSet;
use libloading::Library;

use super::driver::Handle;
use super::hardware::Hardware;
use super::{code_object, options};
use crate::backend::device::interface::{Compile, build_failure};
use crate::backend::device::protocol::{Api, Routine};
use crate::backend::device::{artifact, signature};
use crate::host::libraries;
use crate::model::{Failure, Status};

pub struct GpuCompiler {
    api: Api,
    library: Library,
    _builtins: Vec<Library>,
    /// Such as `NVRTC 12.9`.
    pub name: String,
    /// The architecture that it compiles for.
    target: String,
    include_folders: Vec<PathBuf>,
}

/// Calls a function of the library, named without its prefix, and turns its status into a `Result`. Each argument is
/// written `value => C type`.
macro_rules! call {
    ($compiler:expr, $name:expr, $($argument:expr => $type:ty),*) => {{
        let name = format!("{}{}", if $compiler.api == Api::Hip { "hiprtc" } else { "nvrtc" }, $name);
        // SAFETY: the types are those in nvrtc.h and hiprtc.h, and every pointer is to something live.
        let function = unsafe { $compiler.library.get::<unsafe extern "C" fn($($type),*) -> c_int>(name.as_str()) };
        match function.map(|function| unsafe { function($($argument),*) }) {
            Ok(0) => Ok(()),
            Ok(status) => Err(Failure::new(Status::BuildFailed, format!("{name} failed with status {status}"))),
            Err(error) => Err(Failure::new(Status::BuildFailed, error)),
        }
    }};
}

impl GpuCompiler {
    /// Loads the compiler for a GPU, or says how to install one.
    pub fn find(hardware: Hardware) -> Result<Self, String> {
        if hardware.api() == Api::Hip { Self::find_hiprtc(hardware) } else { Self::find_nvrtc(hardware) }
    }

    fn find_hiprtc(hardware: Hardware) -> Result<Self, String> {
        let (major, target) = (hardware.driver.version.0, hardware.arch().map_err(|failure| failure.reason)?);
        let found = libraries::rocm_files("libhiprtc", &[major]).iter().find_map(|path| Self::open(Api::Hip, path));
        // The version that hiprtc reports is not that of its release, so the runtime's stands for it.
        found.map(|compiler| Self { name: "hiprtc".into(), target, ..compiler }).ok_or_else(|| {
            format!("hiprtc (libhiprtc.so.{major}) is missing; it comes with ROCm's HIP runtime, so set ROCM_PATH")
        })
    }

    /// Takes the first NVRTC that knows the GPU's architecture. If the GPU is newer than all of them, the first one
    /// compiles to PTX, which the driver then compiles for the device.
    fn find_nvrtc(hardware: Hardware) -> Result<Self, String> {
        let (capability, versions) = (hardware.capability().map_err(|it| it.reason)?, hardware.cuda_versions());
        let mut through_ptx = None;
        for nvrtc in libraries::cuda_files("libnvrtc", &versions).iter().filter_map(|it| Self::open(Api::Cuda, it)) {
            let Ok((name, known)) = nvrtc.nvrtc_name_and_architectures() else { continue };
            match known.into_iter().filter(|known| *known <= capability).max() {
                Some(best) if best == capability => return Ok(Self { name, target: format!("sm_{best}"), ..nvrtc }),
                Some(best) => _ = through_ptx.get_or_insert(Self { name, target: format!("compute_{best}"), ..nvrtc }),
                None => {}
            }
        }
        through_ptx.ok_or_else(|| {
            let (major, wheel) = (versions[0], if versions[0] == 12 { "-cu12" } else { "" });
            format!(
                "NVRTC for sm_{capability} (libnvrtc.so.{major}) is missing; run `pip install \
                 nvidia-cuda-nvrtc{wheel}`, or set CUDA_HOME to a toolkit of CUDA {major}"
            )
        })
    }

    fn open(api: Api, path: &Path) -> Option<Self> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        // NVRTC opens its built-ins library by bare name. Outside the loader's path, that works only if it is already
        // loaded.
        let siblings = folder.into_iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let builtins = siblings.filter(|entry| {
            api == Api::Cuda && entry.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so.")
        });
        // SAFETY: these are the vendor's libraries, in a process that exists to load them.
        let (builtins, library) = unsafe {
            (builtins.filter_map(|entry| Library::new(entry.path()).ok()).collect(), Library::new(path).ok()?)
        };
        let include_folders = options::include_folders(api, folder);
        Some(Self { api, library, _builtins: builtins, name: String::new(), target: String::new(), include_folders })
    }

    fn nvrtc_name_and_architectures(&self) -> Result<(String, Vec<c_int>), Failure> {
        let (mut major, mut minor, mut count) = (0, 0, 0);
        call!(self, "Version", &raw mut major => *mut c_int, &raw mut minor => *mut c_int)?;
        call!(self, "GetNumSupportedArchs", &raw mut count => *mut c_int)?;
        let mut known = vec![0; count as usize];
        call!(self, "GetSupportedArchs", known.as_mut_ptr() => *mut c_int)?;
        Ok((format!("NVRTC {major}.{minor}"), known))
    }

    /// Fetches one output of a compilation. `output` is `ProgramLog`, `PTX`, `CUBIN` or `Code`.
    fn fetch(&self, program: Handle, output: &str) -> Result<Vec<u8>, Failure> {
        let mut size = 0;
        call!(self, format!("Get{output}Size"), program => Handle, &raw mut size => *mut usize)?;
        let mut bytes = vec![0; size];
        if size > 0 {
            call!(self, format!("Get{output}"), program => Handle, bytes.as_mut_ptr() => *mut u8)?;
        }
        Ok(bytes)
    }

    /// Compiles a program, and returns the mangled names of the routine's kernels and symbols.
    fn build(&self, program: Handle, routine: &Routine) -> Result<Vec<String>, Failure> {
        // Name expressions find C++ functions and template instances as well as `extern "C"` kernels. hiprtc fails if
        // it is given one twice.
        let kernels = routine.launches.iter().map(|launch| c_string(&launch.name));
        let symbols = routine.symbols.iter().map(|name| c_string(&format!("&{name}")));
        let expressions = kernels.chain(symbols).collect::<Result<Vec<_>, _>>()?;
        for expression in expressions.iter().collect::<IndexSet<_>>() {
            call!(self, "AddNameExpression", program => Handle, expression.as_ptr() => *const c_char)?;
        }
        let arguments = options::arguments(self.api, &routine.unit.flags, &self.target, &self.include_folders);
        let arguments = CStrings::new(arguments.iter())?;
        let (count, list) = (arguments.pointers.len() as c_int, arguments.pointers.as_ptr());
        if call!(self, "CompileProgram", program => Handle, count => c_int, list => *const *const c_char).is_err() {
            let log = String::from_utf8_lossy(&self.fetch(program, "ProgramLog")?).replace('\0', "");
            return Err(self.with_remedy(build_failure(log)));
        }
        let look_up = |expression: &CString| {
            let mut mangled = ptr::null();
            call!(self, "GetLoweredName", program => Handle, expression.as_ptr() => *const c_char,
                &raw mut mangled => *mut *const c_char)?;
            // SAFETY: on success it points to a string that lives as long as the program.
            Ok(unsafe { CStr::from_ptr(mangled) }.to_string_lossy().into_owned())
        };
        expressions.iter().map(look_up).collect()
    }

    /// NVRTC's wheel comes without the toolkit's headers, so a failure to find one says where they are.
    fn with_remedy(&self, mut failure: Failure) -> Failure {
        let is_missing = |start| failure.reason.contains(&format!("open source file \"{start}"));
        if ["cuda", "cuComplex", "cooperative_groups", "mma.h", "crt/", "nv/"].into_iter().any(is_missing) {
            let wheels = match self.name.starts_with("NVRTC 12.") {
                true => "nvidia-cuda-runtime-cu12 nvidia-cuda-cccl-cu12 nvidia-cuda-nvcc-cu12",
                false => "nvidia-cuda-runtime nvidia-cuda-cccl nvidia-cuda-crt",
            };
            failure.reason += &format!("; for the toolkit's headers, set CUDA_HOME or run `pip install {wheels}`");
        }
        failure
    }

    /// Checks the launches' arguments against a compiled program, and returns the content of its artifact.
    fn artifact(&self, program: Handle, routine: &Routine, names: &[String]) -> Result<Vec<u8>, Failure> {
        let is_hip = self.api == Api::Hip;
        let mut code = self.fetch(program, if is_hip { "Code" } else { "PTX" })?;
        for (launch, name) in routine.launches.iter().zip(names) {
            let parameters = match is_hip {
                true => code_object::parameters(&code, name),
                false => signature::from_ptx(&String::from_utf8_lossy(&code), name),
            };
            parameters.map_or(Ok(()), |parameters| signature::check(launch, &parameters))?;
        }
        if !is_hip {
            code = Some(self.fetch(program, "CUBIN")?).filter(|cubin| !cubin.is_empty()).unwrap_or(code);
        }
        Ok([serde_json::to_vec(names).map_err(Failure::failed)?, vec![b'\n'], code].concat())
    }
}

impl Compile for GpuCompiler {
    fn compile(&self, routine: &Routine, _: &[u64]) -> Result<(), Failure> {
        let (source, headers) = (c_string(&routine.unit.source)?, options::headers(self.api, &self.include_folders));
        let names = CStrings::new(headers.iter().map(|(name, _)| name))?;
        let texts = CStrings::new(headers.iter().map(|(_, text)| text))?;
        let mut program: Handle = ptr::null_mut();
        call!(self, "CreateProgram", &raw mut program => *mut Handle, source.as_ptr() => *const c_char,
            c"kernel.cu".as_ptr() => *const c_char, headers.len() as c_int => c_int,
            texts.pointers.as_ptr() => *const *const c_char, names.pointers.as_ptr() => *const *const c_char)?;
        let built = self.build(program, routine).and_then(|names| self.artifact(program, routine, &names));
        call!(self, "DestroyProgram", &raw mut program => *mut Handle)?;
        artifact::write(&routine.unit.artifact, &built?).map_err(Failure::failed)
    }
}

/// The two parts of an artifact. The code is copied, because the header of an ELF file must be aligned.
pub fn split_artifact(artifact: &[u8]) -> Result<(Vec<String>, Vec<u8>), Failure> {
    let (names, code) = artifact.split_at(artifact.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    Ok((serde_json::from_slice(names).map_err(Failure::failed)?, code.to_vec()))
}

pub fn c_string(text: &str) -> Result<CString, Failure> {
    CString::new(text).map_err(|_| Failure::new(Status::BuildFailed, "the source or a flag holds a NUL character"))
}

/// An array of C strings.
struct CStrings {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl CStrings {
    fn new(texts: impl Iterator<Item = impl AsRef<str>>) -> Result<Self, Failure> {
        let owned = texts.map(|text| c_string(text.as_ref())).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned })
    }
}
