// The queue of work, the device's clock, and what a fault does.
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <deque>

#include "core.h"

namespace emulator {

// A real queue fills up too, and the next call then blocks. If the stream is being held, that is a deadlock.
constexpr size_t queue_capacity = 1024;

Error sticky_error;
double device_milliseconds;
static std::deque<std::function<void()>> queue;

static void run_next() {
    const auto operation = std::move(queue.front());
    queue.pop_front();
    if (!sticky_error) operation();
}

void enqueue(std::function<void()> operation) {
    if (queue.size() == queue_capacity) run_next();
    queue.push_back(std::move(operation));
}

static double now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

void enqueue_kernel(std::function<void()> kernel) {
    enqueue([kernel = std::move(kernel)] {
        static const long fixed = setting("LAUNCH_MS", 0);
        with_device_memory([&] {
            const double start = now();
            kernel();
            device_milliseconds += fixed ? fixed : now() - start;
        });
    });
}

Error synchronize() {
    while (!queue.empty()) run_next();
    return sticky_error;
}

void fault(Error error, const std::string &cause) {
    fprintf(stderr, "emulated GPU: %s\n", cause.c_str());
    // CUDA fails every later call. AMD's runtime ends the process.
    sticky_error = error;
    if (VENDOR(false, true)) abort();
}

}  // namespace emulator
