"""Compiles the source behind a GPU image into a shared library for the CPU.

usage: translate.py RECORD LIBRARY

RECORD is what audit.c wrote when the vendor's compiler made the image. The library exports an `emulator::Image` (see
module.h), whose symbols, registers and shared memory are read from that image.
"""

import os
import re
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
EM_CUDA, STT_OBJECT, STT_FUNC, STT_TLS, STO_CUDA_ENTRY = 190, 1, 2, 6, 0x10
EIATTR_MAX_THREADS, EIATTR_REGCOUNT = 0x05, 0x2F
# GCC's kernel sanitizer calls a function before each load and store, and leaves defining those to grid.cpp.
FLAGS = """-O1 -w -fPIC -fno-plt -fpermissive -fwrapv -fno-strict-aliasing -fno-math-errno -fno-exceptions
    -fno-gnu-unique -fno-extern-tls-init -fno-threadsafe-statics -fsanitize=kernel-address""".split()
TOOLKIT_HEADER = r"(?:cuda_\w+|cuComplex|cooperative_groups|vector_\w+|device_\w+|hip/\w+)\.h"


@dataclass
class Kernel:
    shared_bytes: int = 0
    registers: int = 32
    max_threads: int = 1024


@dataclass
class Image:
    arch: str
    warp_size: int = 32
    kernels: dict[str, Kernel] = field(default_factory=dict)
    # The size of each.
    variables: dict[str, int] = field(default_factory=dict)


class Symbol(NamedTuple):
    name: str
    kind: int
    other: int
    is_defined: bool
    size: int


class Elf:
    def __init__(self, data: bytes) -> None:
        self.machine, table, self.flags, count, names = struct.unpack_from("<18xH20xQI8xHH", data)
        headers = [struct.unpack_from("<I20xQQ", data, table + 64 * index) for index in range(count)]

        def text(start: int) -> str:
            return data[start : data.index(0, start)].decode()

        spans = {text(headers[names][1] + name): (start, size) for name, start, size in headers}
        self.sizes = {name: size for name, (_, size) in spans.items()}
        self.sections = {name: data[start : start + size] for name, (start, size) in spans.items()}
        self.symbols = [
            Symbol(text(spans[".strtab"][0] + name), info & 15, other, section != 0, size)
            for name, info, other, section, size in struct.iter_unpack("<IBBH8xQ", self.sections[".symtab"])
        ]

    def variables(self) -> dict[str, int]:
        return {it.name: it.size for it in self.symbols if it.kind == STT_OBJECT and it.is_defined}


def attributes(section: bytes, wanted: int) -> Iterator[tuple[int, ...]]:
    """The values of one attribute in a cubin's `.nv.info` section. Only format 4 has a payload."""
    at = 0
    while at < len(section):
        form, attribute, size = struct.unpack_from("<BBH", section, at)
        size = size if form == 4 else 0
        if attribute == wanted:
            yield struct.unpack_from(f"<{size // 4}I", section, at + 4)
        at += 4 + size


def read_cubin(elf: Elf, abi_version: int) -> Image:
    capability = (elf.flags >> 8 if abi_version >= 8 else elf.flags) & 255
    image = Image(f"sm_{capability}", variables=elf.variables())
    registers = {it[0]: it[1] for it in attributes(elf.sections.get(".nv.info", b""), EIATTR_REGCOUNT)}
    for index, symbol in enumerate(elf.symbols):
        if symbol.kind == STT_FUNC and symbol.other & STO_CUDA_ENTRY:
            # From sm_90 on, the section includes a kibibyte that the system reserves.
            shared = max(0, elf.sizes.get(f".nv.shared.{symbol.name}", 0) - (1024 if capability >= 90 else 0))
            # A block has 65536 registers, which are given out in eights to groups of four warps.
            limits = [1024, 65536 // (-(-registers[index] // 8) * 8) // 128 * 128]
            limits += [x * y * z for x, y, z in attributes(elf.sections[f".nv.info.{symbol.name}"], EIATTR_MAX_THREADS)]
            image.kernels[symbol.name] = Kernel(shared, registers[index], min(limits))
    return image


def read_code_object(elf: Elf) -> Image:
    """AMD's metadata is MessagePack, with a map for each kernel."""
    note = elf.sections[".note"]

    def numbers(key: bytes) -> list[int]:
        found = re.findall(re.escape(key) + rb"(?:([\0-\x7f])|\xcc(.)|\xcd(..)|\xce(....))", note, re.DOTALL)
        return [int.from_bytes(b"".join(groups), "big") for groups in found]

    names = re.findall(rb"\.symbol(?:[\xa0-\xbf]|\xd9.|\xda..)(\w+)\.kd", note, re.DOTALL)
    figures = map(Kernel, *map(numbers, [b".group_segment_fixed_size", b".vgpr_count", b".max_flat_workgroup_size"]))
    kernels = {name.decode(): kernel for name, kernel in zip(names, figures, strict=True)}
    arch = re.findall(rb"amdhsa--(gfx\w+)", note)[0].decode()
    return Image(arch, max(numbers(b".wavefront_size"), default=64), kernels, elf.variables())


def read_ptx(ptx: str) -> Image:
    """PTX has no registers yet."""
    image = Image("compute_" + re.findall(r"\.target sm_(\d+)", ptx)[0])
    for bits, name, count in re.findall(r"\.(?:const|global) \.align \d+ \.\D+(\d+) (\w+)(?:\[(\d+)\])?", ptx):
        image.variables[name] = int(bits) // 8 * int(count or 1)
    for name, body in re.findall(r"\.entry (\w+)(.*?)\n}", ptx, re.DOTALL):
        kernel = image.kernels[name] = Kernel(sum(map(int, re.findall(r"\.shared .*\[(\d+)\]", body))))
        for x, y, z in re.findall(r"\.maxntid (\d+)(?:, (\d+), (\d+))?", body):
            kernel.max_threads = int(x) * int(y or 1) * int(z or 1)
    return image


def read_image(data: bytes) -> Image:
    if not data.startswith(b"\x7fELF"):
        return read_ptx(data.decode())
    elf = Elf(data)
    return read_cubin(elf, abi_version=data[8]) if elf.machine == EM_CUDA else read_code_object(elf)


def read_record(data: bytes) -> tuple[dict[str, list[str]], Image]:
    fields: dict[str, list[str]] = defaultdict(list)
    size, data = data.split(b"\0", 1)
    texts = os.fsdecode(data[int(size) :]).split("\0")[:-1]
    for kind, text in zip(texts[::2], texts[1::2], strict=True):
        fields[kind].append(text)
    return fields, read_image(data[: int(size)])


def vendor_flags(image: Image) -> list[str]:
    if image.arch.startswith("gfx"):
        macros = ["__HIP__", "__HIPCC__", "__HIPCC_RTC__", "__HIP_DEVICE_COMPILE__", "__HIP_PLATFORM_AMD__"]
        macros += [f"__{image.arch}__", f"__AMDGCN_WAVEFRONT_SIZE={image.warp_size}"]
        return [f"-D{macro}" for macro in macros]
    # Only NVIDIA's GPUs fault on a misaligned access.
    return ["-D__CUDACC__", "-D__CUDACC_RTC__", f"-D__CUDA_ARCH__={image.arch.split('_')[1]}0", "-fsanitize=alignment"]


def unit_text(fields: dict[str, list[str]], image: Image) -> str:
    """The source, after the language's definitions and the macros of its options, and before its table of symbols."""
    lines = ['#include "language.h"']
    for name, value in re.findall(r"^(?:-D\s*|--define-macro[=\n])(\w+)(=.*)?", "\n".join(fields["option"]), re.M):
        lines.append(f"#define {name} {value[1:] if value else 1}")
    lines += ['#line 1 "kernel"', fields["source"][0], "static const emulator::Symbol emulated_symbols[] = {"]
    # A mangled name can be traced to the source only if the program asked for it by a name expression.
    expressions = {name: name for name in [*image.kernels, *image.variables] if re.fullmatch(r"[A-Za-z]\w*", name)}
    expressions.update(zip(fields["symbol"], fields["expression"], strict=True))
    for name, expression in expressions.items():
        address = "&" + expression.lstrip("& ")
        if kernel := image.kernels.get(name):
            figures = f"{kernel.shared_bytes}, {kernel.registers}, {kernel.max_threads}"
            lines.append(f'emulator::describe_kernel("{name}", {address}, {figures}),')
        elif name in image.variables:
            lines.append(f'{{"{name}", (void *){address}, {image.variables[name]}}},')
    members = f'"{image.arch}", {fields["version"][0]}, &emulator::position, emulator::dynamic_shared, emulated_symbols'
    return "\n".join([*lines, "{}};", f"emulator::Image emulated_image = {{{members}}};\n"])


def translate(record: Path, library: Path, folder: Path) -> None:
    fields, image = read_record(record.read_bytes())
    files = dict(zip(fields["header_name"], fields["header"], strict=True))
    files |= dict.fromkeys(re.findall(TOOLKIT_HEADER, fields["source"][0]), '#include "toolkit.h"\n')
    files["unit.cpp"] = unit_text(fields, image)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(text))
    standard = "-std=c++20" if any(option.endswith("std=c++20") for option in fields["option"]) else "-std=c++17"
    flags = [*FLAGS, *vendor_flags(image), standard, f"-DEMULATED_WARP_SIZE={image.warp_size}", "-I.", f"-I{HERE}"]
    subprocess.run(["g++", *flags, "-c", "unit.cpp"], cwd=folder, check=True)
    # Every `extern __shared__` array is another name for the block's dynamic shared memory.
    symbols = Elf((folder / "unit.o").read_bytes()).symbols
    names = [symbol.name for symbol in symbols if symbol.kind == STT_TLS and not symbol.is_defined]
    aliases = [f"-Wl,--defsym={name}=emulated_dynamic_shared" for name in names]
    driver = Path(os.environ["EMULATED_GPU_BUILD"], "driver.so")
    link = ["g++", "-shared", "-Wl,-Bsymbolic,--no-undefined", *aliases, "unit.o", str(driver), "-o", "unit.so"]
    subprocess.run(link, cwd=folder, check=True)
    (folder / "unit.so").replace(library)


if __name__ == "__main__":
    record, library = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        try:
            translate(record, library, Path(folder))
        except subprocess.CalledProcessError:
            sys.exit("emulated GPU: this source uses something that the emulator lacks; see docs/emulation.md")
