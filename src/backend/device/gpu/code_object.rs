//! Reads a kernel's parameters from an AMD code object. That is an ELF file with a note of metadata in MessagePack, as
//! LLVM's "User Guide for AMDGPU Backend" describes.

use serde::Deserialize;

use crate::backend::device::signature::{self, KernelParameter};

/// The end of the note's header: its type, `NT_AMDGPU_METADATA`, and its owner. The metadata follows.
const NOTE: &[u8] = b"\x20\0\0\0AMDGPU\0\0";

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".args", default)]
    parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
struct Parameter {
    #[serde(rename = ".size")]
    bytes: usize,
    #[serde(rename = ".value_kind")]
    kind: String,
}

/// The parameters of the kernel with this mangled name, without the hidden ones that the runtime fills in.
pub fn parameters(code: &[u8], symbol: &str) -> Option<Vec<KernelParameter>> {
    let start = code.windows(NOTE.len()).position(|window| window == NOTE)? + NOTE.len();
    let metadata: Metadata = rmp_serde::from_slice(&code[start..]).ok()?;
    let kernel = metadata.kernels.into_iter().find(|kernel| kernel.name == symbol)?;
    let declared = kernel.parameters.iter().filter(|parameter| !parameter.kind.starts_with("hidden_"));
    Some(declared.map(|parameter| signature::from_size(parameter.bytes, parameter.kind == "global_buffer")).collect())
}
