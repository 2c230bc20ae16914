// The entry points of libcuda and libamdhip64, with the checks that the vendors describe for them. Most differ only in
// name, so they are written once.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <set>

#include "core.h"

using namespace emulator;

#define REQUIRE(condition, error) if (!(condition)) return error
#define TRY(call) if (const int returned = (call)) return returned
#define NEEDS_DEVICE(device) TRY(intercept(__func__)); TRY(check_device(device))
#define NEEDS_CONTEXT TRY(intercept(__func__)); TRY(check_context())

namespace {

constexpr int units = 4, cache_bytes = 1 << 20;
constexpr uint3 max_block = {1024, 1024, VENDOR(64, 1024)};
constexpr uint3 max_grid = {0x7fffffff, VENDOR(65535, 65536), VENDOR(65535, 65536)};

struct Event {
    bool has_timing, is_recorded;
    int pending;
    double milliseconds;
};

// HIP initialises itself and picks a device at its first call. CUDA's driver must be told to.
bool is_initialized = VENDOR(false, true);
thread_local bool has_context = VENDOR(false, true);
std::set<const void *> events, modules, functions;

// The devices are alike, and share their state. As in the real drivers, an invalid index ends the variable's list.
int visible_devices() {
    static const long present = setting("COUNT", 1);
    const char *list = getenv(VENDOR("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"));
    if (!list) return present;
    int count = 0;
    for (char *end; isdigit(*list) && strtol(list, &end, 10) < present; list = end + (*end == ',')) count++;
    return count;
}

int check_device(int device) {
    REQUIRE(is_initialized, not_initialized);
    REQUIRE(visible_devices() > 0, no_device);
    return device >= 0 && device < visible_devices() ? success : invalid_device;
}

int check_context() {
    TRY(check_device(0));
    return has_context ? sticky_error : invalid_context;
}

bool fits(uint3 size, uint3 limit) { return size.x <= limit.x && size.y <= limit.y && size.z <= limit.z; }

Function *find_symbol(Module *module, const char *name, bool is_kernel) {
    for (Function &it : module->symbols) {
        if (!strcmp(it.symbol->name, name) && bool(it.symbol->call) == is_kernel) return &it;
    }
    return nullptr;
}

const char *error_text(int error) {
    static const std::map<int, const char *> texts = {
        {success, "no error"},
        {invalid_value, "invalid argument"},
        {out_of_memory, "out of memory"},
        {no_device, "no device is detected"},
        {invalid_image, "device kernel image is invalid"},
        {no_binary_for_gpu, "no kernel image is available for execution on the device"},
        {unsupported_ptx_version, "the PTX was compiled with an unsupported toolchain"},
        {not_found, "named symbol not found"},
        {illegal_address, "an illegal memory access was encountered"},
        {out_of_resources, "too many resources requested for launch"},
        {misaligned_address, "misaligned address"},
        {launch_failed, "unspecified launch failure"},
    };
    return texts.count(error) ? texts.at(error) : "an error of the emulated driver";
}

}  // namespace

extern "C" {

int VENDOR(cuGetErrorString, hipDrvGetErrorString)(int error, const char **text) {
    *text = error_text(error);
    return success;
}

// Devices

int VENDOR(cuInit, hipInit)(unsigned flags) {
    TRY(intercept(__func__));
    REQUIRE(flags == 0, invalid_value);
    is_initialized = true;
    return check_device(0);
}

int VENDOR(cuDriverGetVersion, hipRuntimeGetVersion)(int *version) {
    *version = setting("DRIVER", default_driver);
    return success;
}

int VENDOR(cuDeviceGetCount, hipGetDeviceCount)(int *count) {
    *count = 0;
    NEEDS_DEVICE(0);
    *count = visible_devices();
    return success;
}

int VENDOR(cuDeviceGet, hipDeviceGet)(int *device, int index) {
    NEEDS_DEVICE(index);
    *device = index;
    return success;
}

int VENDOR(cuDeviceGetName, hipDeviceGetName)(char *name, int length, int device) {
    NEEDS_DEVICE(device);
    snprintf(name, length, "Emulated %s", model().arch);
    return success;
}

int VENDOR(cuDeviceGetPCIBusId, hipDeviceGetPCIBusId)(char *id, int length, int device) {
    NEEDS_DEVICE(device);
    snprintf(id, length, "%s", bus_id);
    return success;
}

int VENDOR(cuDeviceTotalMem_v2, hipDeviceTotalMem)(size_t *bytes, int device) {
    NEEDS_DEVICE(device);
    *bytes = total_memory();
    return success;
}

int VENDOR(cuDeviceGetAttribute, hipDeviceGetAttribute)(int *value, int attribute, int device) {
    NEEDS_DEVICE(device);
    const std::map<int, int> values = {
        {VENDOR(1, 56), max_threads},
        {VENDOR(2, 26), max_block.x},
        {VENDOR(3, 27), max_block.y},
        {VENDOR(4, 28), max_block.z},
        {VENDOR(5, 29), max_grid.x},
        {VENDOR(6, 30), max_grid.y},
        {VENDOR(7, 31), max_grid.z},
        {VENDOR(8, 74), VENDOR(48 << 10, model().shared_bytes)},  // Shared memory for a block, without opting in.
        {VENDOR(97, 75), model().shared_bytes},
        {VENDOR(10, 87), model().warp_size},
        {VENDOR(16, 63), units},
        {VENDOR(38, 19), cache_bytes},
        {VENDOR(39, 57), model().threads_per_unit},
        {VENDOR(75, 23), model().major},
        {VENDOR(76, 61), model().minor},
    };
    REQUIRE(values.count(attribute), invalid_value);
    *value = values.at(attribute);
    return success;
}

#ifdef HIP
int hipSetDevice(int device) {
    NEEDS_DEVICE(device);
    return success;
}

// Of `hipDeviceProp_t`, this fills in only `name` and `gcnArchName`.
int hipGetDevicePropertiesR0600(char *properties, int device) {
    NEEDS_DEVICE(device);
    memset(properties, 0, 1472);
    snprintf(properties + 1160, 256, "%s%s", model().arch, model().major == 9 ? ":sramecc+:xnack-" : "");
    return hipDeviceGetName(properties, 256, device);
}
#else
// NVRTC asks for the driver's private interface to its cache, and crashes if this function is missing.
int cuGetExportTable(const void **, const void *) { return not_found; }

int cuDevicePrimaryCtxRetain(void **context, int device) {
    NEEDS_DEVICE(device);
    *context = &is_initialized;
    return success;
}

int cuCtxSetCurrent(void *context) {
    NEEDS_DEVICE(0);
    REQUIRE(!context || context == &is_initialized, invalid_context);
    has_context = context;
    return success;
}
#endif

int VENDOR(cuCtxGetDevice, hipGetDevice)(int *device) {
    NEEDS_CONTEXT;
    *device = 0;
    return success;
}

// Memory

int VENDOR(cuMemGetInfo_v2, hipMemGetInfo)(size_t *available, size_t *total) {
    // This call doesn't run out of memory itself, so that error stands for other processes having taken it all.
    const int error = intercept(__func__);
    TRY(error == out_of_memory ? success : error);
    TRY(check_context());
    *available = error ? 0 : free_memory(), *total = total_memory();
    return success;
}

int VENDOR(cuMemAlloc_v2, hipMalloc)(void **address, size_t bytes) {
    NEEDS_CONTEXT;
    *address = nullptr;
    REQUIRE(bytes > 0, VENDOR(invalid_value, success));
    return (*address = allocate(bytes)) ? success : out_of_memory;
}

int VENDOR(cuMemFree_v2, hipFree)(void *address) {
    NEEDS_CONTEXT;
    TRY(synchronize());
    return !address || release(address, Kind::device) ? success : invalid_value;
}

// This waits for earlier work, but returns as soon as the source is staged.
int VENDOR(cuMemcpyHtoD_v2, hipMemcpyHtoD)(void *to, const char *from, size_t bytes) {
    NEEDS_CONTEXT;
    REQUIRE(bytes == 0 || is_allocated(to, bytes), invalid_value);
    TRY(synchronize());
    enqueue([to, staged = std::string(from, bytes)] {
        with_device_memory([&] { staged.copy((char *)to, staged.size()); });
    });
    return success;
}

int VENDOR(cuMemcpyDtoH_v2, hipMemcpyDtoH)(void *to, const void *from, size_t bytes) {
    NEEDS_CONTEXT;
    REQUIRE(bytes == 0 || is_allocated(from, bytes), invalid_value);
    TRY(synchronize());
    with_device_memory([=] { memcpy(to, from, bytes); });
    return success;
}

int VENDOR(cuMemcpyDtoD_v2, hipMemcpyDtoD)(void *to, const void *from, size_t bytes) {
    NEEDS_CONTEXT;
    REQUIRE(bytes == 0 || (is_allocated(to, bytes) && is_allocated(from, bytes)), invalid_value);
    enqueue_kernel([=] { memmove(to, from, bytes); });
    return success;
}

int VENDOR(cuMemsetD8_v2, hipMemsetD8)(void *to, unsigned char value, size_t bytes) {
    NEEDS_CONTEXT;
    REQUIRE(bytes == 0 || is_allocated(to, bytes), invalid_value);
    enqueue_kernel([=] { memset(to, value, bytes); });
    return success;
}

// The default stream, and events

int VENDOR(cuCtxSynchronize, hipDeviceSynchronize)() {
    NEEDS_CONTEXT;
    return synchronize();
}

// As in CUDA, the function is not called after a fault.
int VENDOR(cuLaunchHostFunc, hipLaunchHostFunc)(void *stream, void (*function)(void *), void *data) {
    NEEDS_CONTEXT;
    REQUIRE(!stream, invalid_handle);
    enqueue([=] { function(data); });
    return success;
}

int VENDOR(cuEventCreate, hipEventCreateWithFlags)(Event **event, unsigned flags) {
    NEEDS_CONTEXT;
    constexpr unsigned disable_timing = 2;
    events.insert(*event = new Event{!(flags & disable_timing), false, 0, 0});
    return success;
}

int VENDOR(cuEventRecord, hipEventRecord)(Event *event, void *stream) {
    NEEDS_CONTEXT;
    REQUIRE(events.count(event) && !stream, invalid_handle);
    event->is_recorded = true, event->pending++;
    enqueue([=] { event->pending--, event->milliseconds = device_milliseconds; });
    return success;
}

int VENDOR(cuEventSynchronize, hipEventSynchronize)(Event *event) {
    NEEDS_CONTEXT;
    REQUIRE(events.count(event), invalid_handle);
    return event->pending ? synchronize() : success;
}

int VENDOR(cuEventElapsedTime, hipEventElapsedTime)(float *milliseconds, Event *start, Event *end) {
    NEEDS_CONTEXT;
    for (Event *event : {start, end}) {
        REQUIRE(events.count(event) && event->has_timing && event->is_recorded, invalid_handle);
    }
    REQUIRE(!start->pending && !end->pending, not_ready);
    *milliseconds = end->milliseconds - start->milliseconds;
    return success;
}

// Modules and kernels

int VENDOR(cuModuleLoadData, hipModuleLoadData)(Module **module, const char *image) {
    NEEDS_CONTEXT;
    REQUIRE(image, invalid_value);
    // Loading code may wait for the device.
    TRY(synchronize());
    TRY(load_module(image, module));
    modules.insert(*module);
    return success;
}

int VENDOR(cuModuleUnload, hipModuleUnload)(Module *module) {
    NEEDS_CONTEXT;
    TRY(synchronize());
    REQUIRE(modules.erase(module), invalid_handle);
    for (const Function &function : module->symbols) functions.erase(&function);
    unload_module(module);
    return success;
}

int VENDOR(cuModuleGetFunction, hipModuleGetFunction)(Function **function, Module *module, const char *name) {
    NEEDS_CONTEXT;
    REQUIRE(modules.count(module), invalid_handle);
    REQUIRE(*function = find_symbol(module, name, true), not_found);
    functions.insert(*function);
    return success;
}

int VENDOR(cuModuleGetGlobal_v2, hipModuleGetGlobal)(void **address, size_t *bytes, Module *module, const char *name) {
    NEEDS_CONTEXT;
    REQUIRE(modules.count(module), invalid_handle);
    const Function *variable = find_symbol(module, name, false);
    REQUIRE(variable, not_found);
    if (address) *address = variable->symbol->address;
    if (bytes) *bytes = variable->symbol->bytes;
    return success;
}

int VENDOR(cuFuncGetAttribute, hipFuncGetAttribute)(int *value, int attribute, Function *function) {
    NEEDS_CONTEXT;
    REQUIRE(functions.count(function), invalid_handle);
    const Symbol &kernel = *function->symbol;
    const std::map<int, int> values = {
        {0, kernel.max_threads}, {1, kernel.bytes}, {4, kernel.registers}, {8, function->max_dynamic_bytes}};
    REQUIRE(values.count(attribute), invalid_value);
    *value = values.at(attribute);
    return success;
}

// HIP's function of this name takes no kernel from a module.
#ifndef HIP
int cuFuncSetAttribute(Function *function, int attribute, int value) {
    NEEDS_CONTEXT;
    constexpr int max_dynamic_shared_size = 8;
    REQUIRE(functions.count(function), invalid_handle);
    REQUIRE(attribute == max_dynamic_shared_size && value >= 0, invalid_value);
    REQUIRE(value + function->symbol->bytes <= (size_t)model().shared_bytes, invalid_value);
    function->max_dynamic_bytes = value;
    return success;
}
#endif

// This leaves out the granularity with which a GPU hands out registers and shared memory.
int VENDOR(cuOccupancyMaxActiveBlocksPerMultiprocessor, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor)(
    int *blocks, Function *function, int threads, size_t dynamic_bytes) {
    NEEDS_CONTEXT;
    REQUIRE(functions.count(function), invalid_handle);
    REQUIRE(threads > 0, invalid_value);
    const Symbol &kernel = *function->symbol;
    const int lanes = (threads + model().warp_size - 1) / model().warp_size * model().warp_size;
    const int by_registers = VENDOR(65536, 131072) / (lanes * std::max(1, kernel.registers));
    const int by_shared = model().shared_bytes / std::max<size_t>(1, kernel.bytes + dynamic_bytes);
    *blocks = std::min({32, model().threads_per_unit / lanes, by_registers, by_shared});
    return success;
}

int VENDOR(cuLaunchKernel, hipModuleLaunchKernel)(
    Function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
    unsigned block_z, unsigned dynamic_bytes, void *stream, void **arguments, void **extra) {
    NEEDS_CONTEXT;
    const uint3 grid = {grid_x, grid_y, grid_z}, block = {block_x, block_y, block_z};
    const size_t threads = (size_t)block.x * block.y * block.z;
    REQUIRE(functions.count(function) && !stream, invalid_handle);
    REQUIRE(!extra && (arguments || !*function->symbol->argument_bytes), invalid_value);
    REQUIRE(grid.x && grid.y && grid.z && threads && threads <= max_threads, invalid_value);
    REQUIRE(fits(grid, max_grid) && fits(block, max_block), invalid_value);
    // HIP counts a grid in threads, with 32 bits for each axis.
    REQUIRE(VENDOR(true, fits(grid, {~0u / block.x, ~0u / block.y, ~0u / block.z})), invalid_value);
    REQUIRE((long)dynamic_bytes <= function->max_dynamic_bytes, invalid_value);
    REQUIRE(threads <= (size_t)function->symbol->max_threads, VENDOR(out_of_resources, launch_failed));
    launch(*function, grid, block, dynamic_bytes, arguments);
    return success;
}

}  // extern "C"
