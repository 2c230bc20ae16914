/* What exported code and its tests use of HIP 6's runtime. The package that scripts/setup installs has no headers. */
#pragma once

#include <stddef.h>

typedef enum { hipSuccess, hipErrorInvalidValue, hipErrorOutOfMemory, hipErrorInvalidSource = 300 } hipError_t;
typedef struct ihipModule_t *hipModule_t;
typedef struct ihipModuleSymbol_t *hipFunction_t;
typedef struct ihipStream_t *hipStream_t;
typedef struct {
    char before[1160], gcnArchName[256], after[56];
} hipDeviceProp_t;

#define hipGetDeviceProperties hipGetDevicePropertiesR0600
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device);
hipError_t hipGetDevice(int *device);
hipError_t hipDeviceSynchronize(void);
hipError_t hipMalloc(void **address, size_t bytes);
hipError_t hipFree(void *address);
hipError_t hipMemcpyHtoD(void *to, void *from, size_t bytes);
hipError_t hipMemcpyDtoH(void *to, void *from, size_t bytes);
hipError_t hipModuleLoadData(hipModule_t *module, const void *image);
hipError_t hipModuleUnload(hipModule_t module);
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name);
hipError_t hipModuleGetGlobal(void **address, size_t *bytes, hipModule_t module, const char *name);
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 hipStream_t stream, void **arguments, void **extra);
