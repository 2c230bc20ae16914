"""Calls an emulated driver in ways that runner never should, and checks that each is refused.

usage: scripts/emulate-gpu API -- python3 tests/gpu/refusals.py API
"""

import os
import resource
import signal
import sys
from ctypes import CDLL, addressof, byref, c_char_p, c_float, c_size_t, c_void_p, create_string_buffer, string_at
from pathlib import Path

IS_HIP = sys.argv[1] == "hip"
SOURCE = b"""__constant__ float value;
extern "C" __global__ __launch_bounds__(128) void store(float *y) { y[threadIdx.x] = value; }"""
HIP_NAMES = {
    "MemAlloc_v2": "Malloc",
    "MemFree_v2": "Free",
    "CtxSynchronize": "DeviceSynchronize",
    "EventCreate": "EventCreateWithFlags",
    "LaunchKernel": "ModuleLaunchKernel",
}

if IS_HIP:
    driver, compiler = CDLL("libamdhip64.so"), CDLL(os.environ["ROCM_PATH"] + "/lib/libhiprtc.so.6")
else:
    folder = next(Path(os.environ["VIRTUAL_ENV"]).glob("lib/*/site-packages/nvidia/cu13/lib"))
    CDLL(str(next(folder.glob("libnvrtc-builtins.so*"))))
    driver, compiler = CDLL("libcuda.so.1"), CDLL(str(folder / "libnvrtc.so.13"))


def expect(error: int, name: str, *arguments: object) -> None:
    """Calls the function that has this name in CUDA, and checks what it returns."""
    name = "hip" + HIP_NAMES.get(name, name).removesuffix("_v2") if IS_HIP else "cu" + name
    returned = driver[name](*arguments)
    assert returned == error, f"{name} returned {returned}, not {error}"


def create(name: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    expect(0, name, byref(handle), *arguments)
    return handle


def compile_for(arch: str) -> bytes:
    prefix, output, flag = ("hiprtc", "Code", "--offload-arch") if IS_HIP else ("nvrtc", "CUBIN", "-arch")
    program, size = c_void_p(), c_size_t()
    compiler[f"{prefix}CreateProgram"](byref(program), SOURCE, b"store.cu", 0, None, None)
    assert compiler[f"{prefix}CompileProgram"](program, 1, byref(c_char_p(f"{flag}={arch}".encode()))) == 0
    compiler[f"{prefix}Get{output}Size"](program, byref(size))
    image = create_string_buffer(size.value)
    compiler[f"{prefix}Get{output}"](program, image)
    return image.raw


def launch(error: int, array: c_void_p, grid: tuple[int, int] = (1, 1), block: int = 64, shared: int = 0) -> None:
    arguments = (c_void_p * 1)(addressof(array))
    expect(error, "LaunchKernel", kernel, *grid, 1, block, 1, 1, shared, None, arguments, None)


# Some of these checks crash a child process on purpose.
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
out, host, size = byref(c_void_p()), (c_float * 65)(), c_size_t(256)
if not IS_HIP:
    expect(3, "DeviceGet", out, 0)
    expect(0, "Init", 0)
    expect(201, "MemAlloc_v2", out, size)
    expect(0, "CtxSetCurrent", create("DevicePrimaryCtxRetain", 0))
expect(101, "DeviceGet", out, 1)

expect(2, "MemAlloc_v2", out, c_size_t(1 << 40))
array, freed = create("MemAlloc_v2", size), create("MemAlloc_v2", size)
expect(0, "MemFree_v2", freed)
expect(1, "MemFree_v2", freed)
expect(1, "MemcpyHtoD_v2", array, host, c_size_t(257))
expect(1, "MemcpyDtoH_v2", host, host, size)
if os.fork() == 0:
    string_at(array, 1)
    os._exit(0)
assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGSEGV, "the host could read device memory"

expect(200, "ModuleLoadData", out, b"no image")
expect(209, "ModuleLoadData", out, compile_for("gfx942" if IS_HIP else "sm_80"))
module = create("ModuleLoadData", compile_for("gfx90a" if IS_HIP else "sm_90"))
expect(500, "ModuleGetFunction", out, module, b"value")
kernel, constant = create("ModuleGetFunction", module, b"store"), create("ModuleGetGlobal_v2", None, module, b"value")
expect(1, "MemcpyHtoD_v2", constant, host, c_size_t(8))
expect(0, "MemcpyHtoD_v2", constant, byref(c_float(2.5)), c_size_t(4))

launch(1, array, grid=(0, 1))
launch(1, array, grid=(1, 70_000))
launch(1, array, block=2048)
launch(719 if IS_HIP else 701, array, block=256)
launch(1, array, shared=(64 << 10 if IS_HIP else 48 << 10) + 1)

event, untimed = create("EventCreate", 0), create("EventCreate", 2)
expect(400, "EventElapsedTime", out, event, event)
launch(0, array)
expect(0, "EventRecord", event, None)
expect(0, "EventRecord", untimed, None)
expect(600, "EventElapsedTime", out, event, event)
expect(0, "MemcpyDtoH_v2", host, array, size)
assert list(host) == [2.5] * 64 + [0]
expect(400, "EventElapsedTime", out, event, untimed)

# A kernel can reach neither host memory nor the element after an array. CUDA then fails every call, and HIP aborts.
for target, threads in [(c_void_p(addressof(host)), 1), (array, 65)]:
    if os.fork() == 0:
        launch(0, target, block=threads)
        expect(700, "CtxSynchronize")
        expect(700, "MemAlloc_v2", out, size)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == (-signal.SIGABRT if IS_HIP else 0)
