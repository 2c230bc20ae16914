/* What exported code uses of hiprtc. The package that scripts/setup installs has no headers. */
#pragma once

#include <stddef.h>

typedef enum { HIPRTC_SUCCESS } hiprtcResult;
typedef struct _hiprtcProgram *hiprtcProgram;

hiprtcResult hiprtcCreateProgram(hiprtcProgram *program, const char *source, const char *name, int header_count,
                                 const char **headers, const char **header_names);
hiprtcResult hiprtcAddNameExpression(hiprtcProgram program, const char *expression);
hiprtcResult hiprtcGetLoweredName(hiprtcProgram program, const char *expression, const char **mangled);
hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int option_count, const char **options);
hiprtcResult hiprtcDestroyProgram(hiprtcProgram *program);
hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t *bytes);
hiprtcResult hiprtcGetCode(hiprtcProgram program, char *code);
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t *bytes);
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char *log);
const char *hiprtcGetErrorString(hiprtcResult result);
