// Loads the CPU's version of an image, which translate.py builds on first use.
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>

#include "core.h"
#include "image.h"

namespace emulator {

static void translate(const char *record, const char *library) {
    const std::string script = std::string(getenv("EMULATED_GPU_BUILD")) + "/translate.py";
    const char *command[] = {"python3", "-IS", script.c_str(), record, library, nullptr};
    pid_t child;
    if (posix_spawnp(&child, command[0], nullptr, nullptr, (char **)command, environ) == 0) waitpid(child, nullptr, 0);
}

// Opens a copy, because each load of an image has variables of its own.
static void *open_copy(const std::string &path) {
    std::string copy = path + ".XXXXXX";
    const int from = open(path.c_str(), O_RDONLY);
    if (from < 0) return nullptr;
    const int to = mkstemp(copy.data());
    while (sendfile(to, from, nullptr, INT_MAX) > 0) {}
    close(from);
    close(to);
    void *library = dlopen(copy.c_str(), RTLD_NOW);
    if (!library) fprintf(stderr, "emulated GPU: %s\n", dlerror());
    unlink(copy.c_str());
    return library;
}

static Error check_compatibility(const Image &image) {
#ifdef HIP
    return strcmp(image.arch, model().arch) ? no_binary_for_gpu : success;
#else
    const int device = 10 * model().major + model().minor, driver = setting("DRIVER", default_driver);
    int target;
    if (sscanf(image.arch, "compute_%d", &target) == 1) {
        return image.compiler_version > driver ? unsupported_ptx_version : target > device ? invalid_ptx : success;
    }
    if (sscanf(image.arch, "sm_%d", &target) != 1) return invalid_image;
    // A cubin runs on earlier drivers and later devices, but only within their major versions.
    if (image.compiler_version / 1000 > driver / 1000) return invalid_image;
    return target / 10 == device / 10 && target <= device ? success : no_binary_for_gpu;
#endif
}

Error load_module(const char *code, Module **module) {
    char record[PATH_MAX];
    record_path(code, record, sizeof record);
    struct stat status;
    if (stat(record, &status)) {
        fprintf(stderr, "emulated GPU: this image is damaged, or wasn't compiled under emulation with this cache\n");
        return invalid_image;
    }
    // A record that has grown names more kernels, so it is translated again.
    const std::string name = strrchr(record, '/') + ("-" + std::to_string(status.st_size));
    const std::string path = getenv("EMULATED_GPU_BUILD") + ("/modules" + name);
    if (access(path.c_str(), R_OK)) translate(record, path.c_str());
    void *library = open_copy(path);
    if (!library) return invalid_image;
    const Image *image = (const Image *)dlsym(library, "emulated_image");
    if (const Error error = check_compatibility(*image)) {
        dlclose(library);
        return error;
    }
    *module = new Module{library, image, {}};
    for (const Symbol *symbol = image->symbols; symbol->name; symbol++) {
        // In CUDA, a kernel gets more than 48 KiB only if it opts in.
        (*module)->symbols.push_back({symbol, *module, VENDOR(48 * 1024, model().shared_bytes) - (int)symbol->bytes});
        if (!symbol->call) add_variable(symbol->address, symbol->bytes);
    }
    return success;
}

void unload_module(Module *module) {
    for (const Function &function : module->symbols) release(function.symbol->address, Kind::variable);
    dlclose(module->library);
    delete module;
}

}  // namespace emulator
