/* Hooks into the dynamic loader (see rtld-audit(7)) to do two things. It loads the stand-ins in place of the vendor's
 * libraries, wherever a program looks for those. And it watches the real NVRTC or hiprtc, without changing its output,
 * to record what each image was compiled from.
 *
 * A record is the size of the image, the image, and a list of fields, each of which is a kind and a text. Everything
 * but the image ends in a NUL. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <sys/file.h>
#include <unistd.h>

#include "image.h"

/* The compiler whose function was looked up last, and the prefix of its functions. */
static struct link_map *compiler;
static const char *prefix;

/* The one program that is being compiled: the fields of its source and headers, and its name expressions. */
static char *sources, *expressions[1024];
static size_t source_bytes;
static int expression_count;

/* Set while this file looks a function up, since that passes through la_symbind64 too. */
static volatile int is_own_lookup;

static void *real_function(const char *name) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    is_own_lookup = 1;
    /* A library that the program was linked against is no valid handle until it has been opened. */
    void *function = dlsym(dlmopen(LM_ID_BASE, compiler->l_name, RTLD_LAZY | RTLD_NOLOAD), symbol);
    is_own_lookup = 0;
    return function;
}

/* Calls one of the compiler's functions. NVRTC and hiprtc have the same ones but for the prefix. */
#define REAL(name, types) ((int(*) types)real_function(name))

static void write_field(FILE *file, const char *kind, const char *text) { fprintf(file, "%s%c%s%c", kind, 0, text, 0); }

static int create_program(void **program, const char *text, const char *name, int count, char **headers, char **names) {
    free(sources);
    while (expression_count) free(expressions[--expression_count]);
    FILE *fields = open_memstream(&sources, &source_bytes);
    write_field(fields, "source", text);
    for (int i = 0; i < count; i++) {
        write_field(fields, "header_name", names[i]);
        write_field(fields, "header", headers[i]);
    }
    fclose(fields);
    return REAL("CreateProgram", (void **, const char *, const char *, int, char **, char **))(
        program, text, name, count, headers, names);
}

static int add_name_expression(void *program, const char *expression) {
    if (expression_count < 1024) expressions[expression_count++] = strdup(expression);
    return REAL("AddNameExpression", (void *, const char *))(program, expression);
}

static void write_program(FILE *file, const char *image, int count, const char **options) {
    int major = 0, minor = 0;
    char version[16];
    REAL("Version", (int *, int *))(&major, &minor);
    snprintf(version, sizeof version, "%d", 1000 * major + 10 * minor);
    fprintf(file, "%zu%c", image_bytes(image), 0);
    fwrite(image, 1, image_bytes(image), file);
    write_field(file, "version", version);
    fwrite(sources, 1, source_bytes, file);
    for (int i = 0; i < count; i++) write_field(file, "option", options[i]);
}

/* The same image may be compiled again for the sake of another of its kernels, whose name is then appended. */
static void write_record(void *program, const char *image, int count, const char **options) {
    char path[PATH_MAX];
    record_path(image, path, sizeof path);
    FILE *file = fopen(path, "a+");
    if (!file || flock(fileno(file), LOCK_EX) || fseek(file, 0, SEEK_END)) {
        perror(path);
        return;
    }
    size_t bytes = ftell(file);
    char *old = malloc(bytes);
    rewind(file);
    bytes = fread(old, 1, bytes, file);
    fseek(file, 0, SEEK_END);
    if (bytes == 0) write_program(file, image, count, options);
    for (int i = 0; i < expression_count; i++) {
        const char *symbol;
        char *field;
        if (REAL("GetLoweredName", (void *, const char *, const char **))(program, expressions[i], &symbol)) continue;
        const int length = asprintf(&field, "symbol%c%s%c", 0, symbol, 0);
        if (!memmem(old, bytes, field, length)) {
            write_field(file, "symbol", symbol);
            write_field(file, "expression", expressions[i]);
        }
        free(field);
    }
    free(old);
    if (fclose(file)) perror(path);
}

static int compile_program(void *program, int count, const char **options) {
    static const char *const getters[][2] = {
        {"GetCUBINSize", "GetCUBIN"}, {"GetCodeSize", "GetCode"}, {"GetPTXSize", "GetPTX"}};
    const int status = REAL("CompileProgram", (void *, int, const char **))(program, count, options);
    for (int i = 0; i < 3 && status == 0; i++) {
        size_t bytes = 0;
        if (real_function(getters[i][0])) REAL(getters[i][0], (void *, size_t *))(program, &bytes);
        if (bytes == 0) continue;
        char *image = malloc(bytes);
        if (REAL(getters[i][1], (void *, char *))(program, image) == 0) write_record(program, image, count, options);
        free(image);
    }
    return status;
}

unsigned la_version(unsigned version) { return version; }

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/lib/%s", getenv("EMULATED_GPU_BUILD"), basename(name));
    return flag == LA_SER_ORIG && *basename(name) && access(path, R_OK) == 0 ? path : (char *)name;
}

unsigned la_objopen(struct link_map *library, Lmid_t list, uintptr_t *cookie) {
    const char *name = basename(library->l_name);
    return strstr(name, "libnvrtc.") || strstr(name, "libhiprtc.") ? LA_FLG_BINDTO : LA_FLG_BINDFROM;
}

uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *user, uintptr_t *definer, unsigned *flags,
                       const char *name) {
    const char *found = !strncmp(name, "nvrtc", 5) ? "nvrtc" : !strncmp(name, "hiprtc", 6) ? "hiprtc" : NULL;
    if (!found || is_own_lookup) return symbol->st_value;
    compiler = (struct link_map *)*definer, prefix = found;
    name += strlen(prefix);
    if (!strcmp(name, "CreateProgram")) return (uintptr_t)create_program;
    if (!strcmp(name, "AddNameExpression")) return (uintptr_t)add_name_expression;
    if (!strcmp(name, "CompileProgram")) return (uintptr_t)compile_program;
    return symbol->st_value;
}
