// The emulated device, which the CUDA and HIP entry points share. It has one stream, whose work waits in a queue until
// the host blocks. So a program that forgets to synchronise sees stale data, as it may on a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "module.h"

// The sources are compiled once for each vendor. This picks the CUDA or the HIP form of a name or a value.
#ifdef HIP
#define VENDOR(cuda, hip) hip
#else
#define VENDOR(cuda, hip) cuda
#endif

namespace emulator {

// CUDA and HIP number these alike.
enum Error {
    success = 0,
    invalid_value = 1,
    out_of_memory = 2,
    not_initialized = 3,
    no_device = 100,
    invalid_device = 101,
    invalid_image = 200,
    invalid_context = 201,
    no_binary_for_gpu = 209,
    invalid_ptx = 218,
    unsupported_ptx_version = 222,
    invalid_handle = 400,
    not_found = 500,
    not_ready = 600,
    illegal_address = 700,
    out_of_resources = 701,
    misaligned_address = 716,
    launch_failed = 719,
};

struct Range {
    uintptr_t start;
    size_t bytes;
    bool holds(uintptr_t address, size_t count) const { return count <= bytes && address - start <= bytes - count; }
};

// settings.cpp: what the EMULATED_GPU_* variables ask for.

struct Model {
    const char *arch;
    int major, minor, warp_size, threads_per_unit, shared_bytes;
};
constexpr int default_driver = VENDOR(13050, 60342134);
constexpr unsigned max_threads = 1024;
constexpr char bus_id[] = "0000:ff:00.0";
const Model &model();
long setting(const char *name, long otherwise);
// Logs a call, and returns the error that it has been told to fail with, or 0.
int intercept(const char *call);

// memory.cpp

enum class Kind { device, variable };
size_t total_memory();
size_t free_memory();
void *allocate(size_t bytes);
void add_variable(void *address, size_t bytes);
bool release(void *address, Kind kind);
// Whether the bytes lie within one allocation.
bool is_allocated(const void *address, size_t bytes);
std::vector<Range> allocations();
// Runs `work` on the device. At any other time, touching device memory is a segmentation fault.
void with_device_memory(const std::function<void()> &work);

// stream.cpp

// The fault that has made the context unusable, if any.
extern Error sticky_error;
// The time that the device has spent working.
extern double device_milliseconds;
void enqueue(std::function<void()> operation);
// Enqueues work that takes time and may use device memory.
void enqueue_kernel(std::function<void()> kernel);
Error synchronize();
void fault(Error error, const std::string &cause);

// loader.cpp

struct Function {
    const Symbol *symbol;
    struct Module *module;
    int max_dynamic_bytes;
};
struct Module {
    void *library;
    const Image *image;
    std::vector<Function> symbols;
};
Error load_module(const char *image, Module **module);
void unload_module(Module *module);

// grid.cpp

// Copies the arguments and enqueues the launch.
void launch(const Function &function, uint3 grid, uint3 block, unsigned dynamic_bytes, void **arguments);

}  // namespace emulator
