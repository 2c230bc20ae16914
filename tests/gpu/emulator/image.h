/* A driver is given compiled code but no source. The code's hash is how it finds what audit.c has recorded. */
#pragma once

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A cubin or an AMD code object ends with one of its two tables of headers, and PTX ends with a NUL. */
static size_t image_bytes(const char *image) {
    if (strncmp(image, ELFMAG, SELFMAG)) return strlen(image);
    Elf64_Ehdr elf;
    memcpy(&elf, image, sizeof elf);
    const size_t sections = elf.e_shoff + elf.e_shnum * elf.e_shentsize;
    const size_t segments = elf.e_phoff + elf.e_phnum * elf.e_phentsize;
    return sections > segments ? sections : segments;
}

/* The hash is FNV-1a. */
static void record_path(const char *image, char *path, size_t capacity) {
    unsigned long hash = 0xcbf29ce484222325;
    for (size_t i = 0, bytes = image_bytes(image); i < bytes; i++) {
        hash = (hash ^ (unsigned char)image[i]) * 0x100000001b3;
    }
    snprintf(path, capacity, "%s/records/%016lx", getenv("EMULATED_GPU_CACHE"), hash);
}
