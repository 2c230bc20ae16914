// Device memory. Each allocation is a mapping of its own, which is accessible only while the device works.
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "core.h"

namespace emulator {

// The vendors promise this alignment, so allocations get no more.
constexpr size_t alignment = 256;

struct Allocation {
    size_t bytes;
    Kind kind;
};
static std::map<uintptr_t, Allocation> table;

size_t total_memory() { return setting("MEMORY", 8l << 30); }

size_t free_memory() {
    size_t bytes = total_memory();
    for (auto [start, allocation] : table) bytes -= allocation.kind == Kind::device ? allocation.bytes : 0;
    return bytes;
}

static void protect(uintptr_t start, Allocation allocation, int protection) {
    static const bool is_unified = setting("UNIFIED", 0);
    if (allocation.kind != Kind::device || is_unified) return;
    mprotect((void *)(start - alignment), alignment + allocation.bytes, protection);
}

void *allocate(size_t bytes) {
    if (bytes > free_memory()) return nullptr;
    void *mapping = mmap(nullptr, alignment + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    const uintptr_t start = (uintptr_t)mapping + alignment;
    // New memory isn't cleared. These bytes are a NaN in every floating-point type.
    memset((void *)start, 0xff, bytes);
    protect(start, table[start] = {bytes, Kind::device}, PROT_NONE);
    return (void *)start;
}

void add_variable(void *address, size_t bytes) { table[(uintptr_t)address] = {bytes, Kind::variable}; }

bool release(void *address, Kind kind) {
    const auto found = table.find((uintptr_t)address);
    if (found == table.end() || found->second.kind != kind) return false;
    if (kind == Kind::device) munmap((char *)address - alignment, alignment + found->second.bytes);
    table.erase(found);
    return true;
}

bool is_allocated(const void *address, size_t bytes) {
    auto found = table.upper_bound((uintptr_t)address);
    if (found == table.begin()) return false;
    --found;
    return Range{found->first, found->second.bytes}.holds((uintptr_t)address, bytes);
}

std::vector<Range> allocations() {
    std::vector<Range> ranges;
    for (auto [start, allocation] : table) ranges.push_back({start, allocation.bytes});
    return ranges;
}

void with_device_memory(const std::function<void()> &work) {
    for (auto [start, allocation] : table) protect(start, allocation, PROT_READ | PROT_WRITE);
    work();
    for (auto [start, allocation] : table) protect(start, allocation, PROT_NONE);
}

}  // namespace emulator
