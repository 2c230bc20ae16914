//! Writes tuned code as files for users to build into their own programs. The `fft` and `kernel` backends share it.
//!
//! For a CPU they are a header and a source. For a GPU they are a header, the kernels, and a launcher in C. That
//! compiles the kernels at run time, as runner did when it timed them, and so needs no GPU compiler to build.
//!
//! The templates in this folder hold what all exports have in common, and a backend's own templates fill their blocks:
//!
//! | A backend's template | Extends |
//! |---|---|
//! | `cpu.h` | `header.h` |
//! | `cpu.c` | Nothing |
//! | `gpu.h` | `host.h`, which extends `header.h` |
//! | `gpu.c` | `cuda.c`, `hip.c` or `opencl.c`, which extend `host.c` |

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value, context};

use super::device::protocol::Api;
use crate::model::{Error, Result, c_text};

/// A template's name and its text.
pub type Template = (&'static str, &'static str);

const TEMPLATES: [Template; 6] = [
    ("header.h", include_str!("header.h.jinja")),
    ("host.h", include_str!("host.h.jinja")),
    ("host.c", include_str!("host.c.jinja")),
    ("cuda.c", include_str!("cuda.c.jinja")),
    ("hip.c", include_str!("hip.c.jinja")),
    ("opencl.c", include_str!("opencl.c.jinja")),
];

/// The code of one problem.
pub struct Export<'a> {
    /// What the names of the files and of the functions start with.
    pub name: &'a str,
    pub api: Api,
    /// Whether the source is C++, for the CPU.
    pub is_cpp: bool,
    pub source: &'a str,
    /// The distinct kernels that a launcher looks up.
    pub kernels: Vec<&'a str>,
    /// The first lines of the header.
    pub description: Vec<String>,
    /// The tuned setting and its device.
    pub setting: &'a str,
}

impl Export<'_> {
    /// Returns the name and the text of each file, starting with the header. `variables` are for the backend's own
    /// `templates`, and may also set the `options`, `headers` and `symbols` that `host.c` describes.
    pub fn files(&self, templates: &[Template], variables: Value) -> Result<Vec<(String, String)>> {
        let (name, variables) = (self.name, context! { ..self.variables(), ..variables });
        let render = |template: &str| {
            render(templates, template, &variables)
                .map_err(|error| Error::machine(format!("can't write {template}: {error}")))
        };
        let (extension, prelude) = match self.api {
            Api::Cpu => {
                let source = format!("{name}.{}", if self.is_cpp { "cpp" } else { "c" });
                return Ok(vec![(format!("{name}.h"), render("cpu.h")?), (source, render("cpu.c")?)]);
            }
            Api::Cuda => ("cu", ""),
            // hiprtc has this header built in, and hipcc doesn't.
            Api::Hip => ("hip", "#include <hip/hip_runtime.h>\n\n"),
            Api::Opencl => ("cl", ""),
        };
        Ok(vec![
            (format!("{name}.h"), render("gpu.h")?),
            (format!("{name}.{extension}"), format!("{prelude}{}", self.source)),
            (format!("{name}_host.c"), render("gpu.c")?),
        ])
    }

    fn variables(&self) -> Value {
        let (device, stream) = match self.api {
            Api::Opencl => (", struct _cl_context *context, struct _cl_device_id *device", "_cl_command_queue *queue"),
            Api::Hip => ("", "ihipStream_t *stream"),
            Api::Cuda | Api::Cpu => ("", "CUstream_st *stream"),
        };
        context! {
            name => self.name,
            NAME => self.name.to_uppercase(),
            api => self.api.name(),
            is_cpp => self.is_cpp,
            source => self.source,
            kernels => self.kernels.iter().copied().collect::<Value>(),
            description => self.description.iter().map(String::as_str).collect::<Value>(),
            setting => self.setting,
            device_parameters => device,
            device_arguments => if self.api == Api::Opencl { ", context, device" } else { "" },
            stream_parameter => format!("struct {stream}"),
        }
    }
}

/// A user's text must pass one of the filters `comment`, `quoted` and `quoted_lines` on its way into the code.
fn render(templates: &[Template], template: &str, variables: &Value) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    environment.add_filter("comment", c_text::comment_text);
    environment.add_filter("quoted", c_text::string);
    environment.add_filter("quoted_lines", |text: &str| {
        Vec::from_iter(text.split_inclusive('\n').map(|line| format!("    {}", c_text::string(line)))).join("\n")
    });
    TEMPLATES.iter().chain(templates).try_for_each(|(name, source)| environment.add_template(name, source))?;
    environment.get_template(template)?.render(variables)
}
