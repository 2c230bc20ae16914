// What the emulator and a source that was compiled for the CPU know of each other.
#pragma once

struct uint3 {
    unsigned x, y, z;
};

namespace emulator {

// The most that any emulated device gives a block.
constexpr unsigned max_shared_bytes = 227 << 10;

// The values of the built-in variables for the thread that is running.
struct Position {
    uint3 thread, block, block_size, grid_size;
    unsigned lane;
};

// A kernel, or a `__constant__` or `__device__` variable. The figures come from the vendor's compiler.
struct Symbol {
    const char *name;
    void *address;
    // A variable's size, or a kernel's static shared memory.
    unsigned long bytes;
    // The rest is for kernels only.
    int registers, max_threads;
    void (*call)(void *kernel, void *const *arguments);
    // This list ends in 0.
    const unsigned *argument_bytes;
};

// Each compiled source exports one of these as `emulated_image`.
struct Image {
    // Such as "sm_90", "compute_89" or "gfx90a".
    const char *arch;
    int compiler_version;
    Position *position;
    char *(*dynamic_shared)();
    // This list ends in a symbol without a name.
    const Symbol *symbols;
};

// Kernels call these.
void sync_block();
void sync_warp(unsigned long lanes);
[[noreturn]] void trap();

}  // namespace emulator
