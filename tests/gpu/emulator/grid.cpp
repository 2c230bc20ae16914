// Runs a grid of threads, and checks their loads and stores.
//
// Blocks run one after another. Each thread of a block is a coroutine that runs until it reaches a barrier, so a
// missing barrier gives the same wrong answer every time.
#include <link.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "core.h"

namespace emulator {
namespace {

// CUDA gives a thread up to 512 KiB. One more page is a guard.
constexpr size_t page_bytes = 64 << 10, stack_bytes = (512 << 10) + page_bytes;

enum class State { ready, at_warp_barrier, at_block_barrier, finished };

struct Thread {
    // `swapcontext` would make a system call at every switch.
    jmp_buf context;
    bool has_started;
    State state;
    uint3 index;
    // The lanes that it waits for at a warp's barrier.
    unsigned long partners;
};

Thread threads[max_threads], *current;
jmp_buf scheduler;

// The launch that is running.
const Symbol *kernel;
Position *position;
void *const *arguments;
std::vector<Range> accessible;
// A cache of `accessible`, indexed by the address.
Range recent[64];

char *stacks() {
    static char *const start = (char *)mmap(nullptr, max_threads * stack_bytes, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start;
}

void yield(State state) {
    current->state = state;
    if (!_setjmp(current->context)) _longjmp(scheduler, 1);
}

// A coroutine is started once, and then serves every block of every launch.
void thread_main() {
    for (;;) {
        kernel->call(kernel->address, arguments);
        yield(State::finished);
    }
}

void resume(Thread &thread) {
    current = &thread;
    position->thread = thread.index;
    if (_setjmp(scheduler)) return;
    if (thread.has_started) _longjmp(thread.context, 1);
    thread.has_started = true;
    static ucontext_t start;
    getcontext(&start);
    // Stacks that all began at the same offset in a page would compete for the same sets of the CPU's cache.
    const size_t number = &thread - threads;
    start.uc_stack = {stacks() + number * stack_bytes, 0, stack_bytes - number % 128 * 320};
    mprotect(start.uc_stack.ss_sp, page_bytes, PROT_NONE);
    makecontext(&start, thread_main, 0);
    setcontext(&start);
}

[[noreturn]] void stop(Error error, const char *cause) {
    const uint3 thread = position->thread, block = position->block;
    char text[512];
    snprintf(text, sizeof text, "error: %s, by thread (%u, %u, %u) of block (%u, %u, %u) in %s", cause, thread.x,
             thread.y, thread.z, block.x, block.y, block.z, kernel->name);
    fault(error, text);
    _longjmp(scheduler, 1);
}

// Runs a warp until each of its lanes has finished or waits for the whole block.
void run_warp(Thread *lanes, unsigned count) {
    for (bool is_running = true; is_running;) {
        for (unsigned lane = 0; lane < count && !sticky_error; lane++) {
            position->lane = lane;
            if (lanes[lane].state == State::ready) resume(lanes[lane]);
        }
        // A lane goes on once none of its partners waits at a barrier for other lanes.
        unsigned long released = 0;
        for (unsigned lane = 0; lane < count; lane++) {
            if (lanes[lane].state != State::at_warp_barrier || released >> lane & 1) continue;
            unsigned long alike = 0, others = 0;
            for (unsigned other = 0; other < count; other++) {
                if (lanes[other].state != State::at_warp_barrier) continue;
                (lanes[other].partners == lanes[lane].partners ? alike : others) |= 1ul << other;
            }
            if (!(others & lanes[lane].partners)) released |= alike;
        }
        for (unsigned lane = 0; lane < count; lane++) {
            if (released >> lane & 1) lanes[lane].state = State::ready;
        }
        is_running = released && !sticky_error;
    }
}

void run_block(unsigned count, unsigned warp_size) {
    const auto is_in = [](State state) { return [state](const Thread &thread) { return thread.state == state; }; };
    for (unsigned i = 0; i < count; i++) threads[i].state = State::ready;
    while (!sticky_error && std::any_of(threads, threads + count, is_in(State::ready))) {
        for (unsigned i = 0; i < count; i += warp_size) run_warp(threads + i, std::min(warp_size, count - i));
        if (!sticky_error && std::any_of(threads, threads + count, is_in(State::at_warp_barrier))) {
            fault(launch_failed, std::string("error: the lanes of a warp wait for each other in ") + kernel->name);
        }
        for (unsigned i = 0; i < count; i++) {
            if (threads[i].state == State::at_block_barrier) threads[i].state = State::ready;
        }
    }
}

// Makes the module's constants and variables accessible, and returns its thread-local segment.
Range add_segments() {
    Range local{};
    const auto visit = [](dl_phdr_info *library, size_t, void *local) {
        std::vector<Range> segments;
        for (const auto *it = library->dlpi_phdr; it < library->dlpi_phdr + library->dlpi_phnum; it++) {
            if (it->p_type == PT_LOAD) segments.push_back({library->dlpi_addr + it->p_vaddr, it->p_memsz});
            if (it->p_type == PT_TLS) *(Range *)local = {(uintptr_t)library->dlpi_tls_data, it->p_memsz};
        }
        const auto has_kernel = [](Range range) { return range.holds((uintptr_t)kernel->address, 1); };
        if (std::none_of(segments.begin(), segments.end(), has_kernel)) return 0;
        accessible.insert(accessible.end(), segments.begin(), segments.end());
        return 1;
    };
    dl_iterate_phdr(visit, &local);
    return local;
}

void run_grid(const Image &image, uint3 grid, uint3 block, unsigned dynamic_bytes) {
    const uintptr_t dynamic = (uintptr_t)image.dynamic_shared(), after = dynamic + max_shared_bytes;
    const Range local = add_segments();
    // The static shared variables lie on either side of the dynamic array.
    const Range shared[] = {
        {local.start, dynamic - local.start}, {dynamic, dynamic_bytes}, {after, local.start + local.bytes - after}};
    accessible.insert(accessible.end(), std::begin(shared), std::end(shared));
    accessible.push_back({(uintptr_t)stacks(), max_threads * stack_bytes});
    std::fill(std::begin(recent), std::end(recent), Range{});

    const unsigned count = block.x * block.y * block.z, warp_size = model().warp_size;
    for (unsigned i = 0; i < count; i++) threads[i].index = {i % block.x, i / block.x % block.y, i / block.x / block.y};
    position = image.position;
    position->block_size = block, position->grid_size = grid;
    for (size_t i = 0; i < (size_t)grid.x * grid.y * grid.z && !sticky_error; i++) {
        position->block = {unsigned(i % grid.x), unsigned(i / grid.x % grid.y), unsigned(i / grid.x / grid.y)};
        // A block finds NaNs in shared memory, and not what the block before it left there.
        for (Range range : shared) memset((void *)range.start, 0xff, range.bytes);
        run_block(count, warp_size);
    }
    current = nullptr;
}

[[gnu::noinline]] void check_uncached(uintptr_t address, size_t bytes, Range &cached) {
    // A module initialises its variables when it is loaded, outside any launch.
    if (!current) return;
    for (Range range : accessible) {
        if (!range.holds(address, bytes)) continue;
        cached = range;
        return;
    }
    char cause[80];
    snprintf(cause, sizeof cause, "an illegal memory access of %zu bytes at %#lx", bytes, address);
    stop(illegal_address, cause);
}

inline void check(uintptr_t address, size_t bytes) {
    Range &cached = recent[(address >> 12) % 61];
    if (!cached.holds(address, bytes)) check_uncached(address, bytes, cached);
}

}  // namespace

void sync_block() { yield(State::at_block_barrier); }

void sync_warp(unsigned long lanes) {
    current->partners = lanes;
    yield(State::at_warp_barrier);
}

void trap() { stop(launch_failed, "a trap"); }

void launch(const Function &function, uint3 grid, uint3 block, unsigned dynamic_bytes, void **given) {
    std::vector<std::vector<char>> values;
    for (const unsigned *bytes = function.symbol->argument_bytes; *bytes; bytes++, given++) {
        values.emplace_back((char *)*given, (char *)*given + *bytes);
    }
    enqueue_kernel([=] {
        std::vector<void *> addresses;
        accessible = allocations();
        for (const auto &value : values) {
            addresses.push_back((void *)value.data());
            accessible.push_back({(uintptr_t)value.data(), value.size()});
        }
        accessible.push_back({(uintptr_t)addresses.data(), addresses.size() * sizeof(void *)});
        kernel = function.symbol, arguments = addresses.data();
        run_grid(*function.module->image, grid, block, dynamic_bytes);
    });
}

// The calls that GCC's sanitizers put into a kernel.
extern "C" {
#define CHECKS(bytes)                                                               \
    void __asan_load##bytes##_noabort(uintptr_t address) { check(address, bytes); } \
    void __asan_store##bytes##_noabort(uintptr_t address) { check(address, bytes); }
CHECKS(1) CHECKS(2) CHECKS(4) CHECKS(8) CHECKS(16)
void __asan_loadN_noabort(uintptr_t address, size_t bytes) { check(address, bytes); }
void __asan_storeN_noabort(uintptr_t address, size_t bytes) { check(address, bytes); }
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char *) {}
void __asan_after_dynamic_init() {}
void __ubsan_handle_type_mismatch_v1(void *, uintptr_t) { stop(misaligned_address, "a misaligned access"); }
}

}  // namespace emulator
