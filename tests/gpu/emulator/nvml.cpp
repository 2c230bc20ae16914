// Stands in for NVIDIA's management library. Its figures are made up.
#include <cstring>
#include <ctime>

#include "core.h"

using namespace emulator;

constexpr int nvml_not_found = 6;

extern "C" {

int nvmlInit_v2() { return intercept(__func__); }

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, const void **device) {
    *device = bus_id;
    return strcmp(id, bus_id) ? nvml_not_found : 0;
}

int nvmlDeviceGetClockInfo(void *, int, unsigned *megahertz) {
    *megahertz = 1500;
    return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void *, uint64_t *reasons) {
    *reasons = setting("THROTTLE", 0);
    return 0;
}

int nvmlDeviceGetMigMode(void *, unsigned *current, unsigned *pending) {
    *current = *pending = setting("MIG", 0);
    return 0;
}

// The counter rises as it would at 250 W, in steps of 20 ms.
int nvmlDeviceGetTotalEnergyConsumption(void *, uint64_t *millijoules) {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *millijoules = (now.tv_sec * 50 + now.tv_nsec / 20'000'000) * 5000;
    return 0;
}
}
