// The device that is emulated, and the means by which tests watch calls and make them fail.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "core.h"

namespace emulator {

const Model &model() {
    // The first is the default. The limits are from the vendors' tables of specifications.
    static const Model models[] = {
#ifdef HIP
        {"gfx90a", 9, 0, 64, 2048, 64 << 10},
        {"gfx942", 9, 4, 64, 2048, 64 << 10},
        {"gfx1100", 11, 0, 32, 2048, 64 << 10},
#else
        {"sm_90", 9, 0, 32, 2048, 227 << 10},
        {"sm_70", 7, 0, 32, 2048, 96 << 10},
        {"sm_80", 8, 0, 32, 2048, 163 << 10},
        {"sm_86", 8, 6, 32, 1536, 99 << 10},
        {"sm_120", 12, 0, 32, 1536, 99 << 10},
        // No compiler knows this one, so it can only be given PTX.
        {"sm_990", 99, 0, 32, 2048, 227 << 10},
#endif
    };
    const char *arch = getenv("EMULATED_GPU_ARCH");
    for (const Model &model : models) {
        if (!arch || !strcmp(arch, model.arch)) return model;
    }
    fprintf(stderr, "emulated GPU: EMULATED_GPU_ARCH is `%s`, and must be one of:", arch);
    for (const Model &model : models) fprintf(stderr, " %s", model.arch);
    fprintf(stderr, "\n");
    exit(2);
}

long setting(const char *name, long otherwise) {
    const char *text = getenv((std::string("EMULATED_GPU_") + name).c_str());
    return text ? strtol(text, nullptr, 0) : otherwise;
}

// Lowers the number in a file by one, unless it is 0. A file lets the count outlive a worker.
static bool count_down(const char *path) {
    FILE *file = fopen(path, "r+");
    int left = 0;
    if (!file) return false;
    if (fscanf(file, "%d", &left) == 1 && left > 0) {
        rewind(file);
        fprintf(file, "%d ", left - 1);
    }
    fclose(file);
    return left > 0;
}

int intercept(const char *call) {
    static const char *log_path = getenv("EMULATED_GPU_LOG"), *failure = getenv("EMULATED_GPU_FAIL");
    if (FILE *log = log_path ? fopen(log_path, "a") : nullptr) {
        fprintf(log, "%s\n", call);
        fclose(log);
    }
    char name[64], counter[4096];
    int code = 0;
    const int words = failure ? sscanf(failure, "%63s %i %4095[^\n]", name, &code, counter) : 0;
    return words >= 2 && !strcmp(name, call) && (words == 2 || count_down(counter)) ? code : 0;
}

}  // namespace emulator
