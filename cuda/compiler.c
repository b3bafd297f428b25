#define _GNU_SOURCE
#include "compiler.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  int (*nvrtcVersion)(int *, int *);
  int (*nvrtcGetNumSupportedArchs)(int *);
  int (*nvrtcGetSupportedArchs)(int *);
  const char *(*nvrtcGetErrorString)(int);
  int (*nvrtcCreateProgram)(void **, const char *, const char *, int, const char **, const char **);
  int (*nvrtcCompileProgram)(void *, int, const char **);
  int (*nvrtcGetProgramLogSize)(void *, size_t *);
  int (*nvrtcGetProgramLog)(void *, char *);
  int (*nvrtcGetCUBINSize)(void *, size_t *);
  int (*nvrtcGetCUBIN)(void *, char *);
  int (*nvrtcDestroyProgram)(void **);
} functions;

static int bind(void *handle, functions *api) {
#define BIND(name) (api->name = (__typeof__(api->name))dlsym(handle, #name))
  return BIND(nvrtcVersion) && BIND(nvrtcGetNumSupportedArchs) && BIND(nvrtcGetSupportedArchs) &&
         BIND(nvrtcGetErrorString) && BIND(nvrtcCreateProgram) && BIND(nvrtcCompileProgram) &&
         BIND(nvrtcGetProgramLogSize) && BIND(nvrtcGetProgramLog) && BIND(nvrtcGetCUBINSize) &&
         BIND(nvrtcGetCUBIN) && BIND(nvrtcDestroyProgram);
#undef BIND
}

// NVRTC loads its built-ins by name as it compiles, and its own folder may not be on the loader's path.
static void load_builtins(const espalier_nvrtc *library) {
  int folder = 0;
  for (int i = 0; library->path[i]; i++) {
    folder = library->path[i] == '/' ? i + 1 : folder;
  }
  char path[sizeof library->path + 64];
  snprintf(path, sizeof path, "%.*slibnvrtc-builtins.so.%d.%d", folder, library->path, library->major,
           library->minor);
  dlopen(path, RTLD_LAZY);
}

int espalier_nvrtc_open(const char *name, espalier_nvrtc *library) {
  functions api;
  library->handle = dlopen(name, RTLD_LAZY);
  if (!library->handle || !bind(library->handle, &api)) {
    snprintf(library->error, sizeof library->error, "%s", dlerror());
    return 0;
  }
  Dl_info info;
  if (!dladdr((void *)api.nvrtcVersion, &info) || api.nvrtcVersion(&library->major, &library->minor) ||
      api.nvrtcGetNumSupportedArchs(&library->architecture_count) ||
      library->architecture_count > ESPALIER_MAX_ARCHITECTURES ||
      api.nvrtcGetSupportedArchs(library->architectures)) {
    snprintf(library->error, sizeof library->error, "%s does not tell its version and chips", name);
    return 0;
  }
  snprintf(library->path, sizeof library->path, "%s", info.dli_fname);
  load_builtins(library);
  return 1;
}

// Returns a copy of a program's log or cubin, followed by a zero byte, or NULL.
static char *fetch(void *program, int (*get_size)(void *, size_t *), int (*get)(void *, char *),
                   size_t *size) {
  char *bytes = get_size(program, size) ? NULL : calloc(*size + 1, 1);
  if (bytes && get(program, bytes)) {
    free(bytes);
    return NULL;
  }
  return bytes;
}

espalier_compiled espalier_nvrtc_compile(void *handle, const char *source, const char *name, int header_count,
                                         const char **headers, const char **header_names, int option_count,
                                         const char **options) {
  espalier_compiled out = {0};
  functions api;
  if (!bind(handle, &api)) {
    out.error = "NVRTC lacks a function";
    return out;
  }
  void *program;
  int status = api.nvrtcCreateProgram(&program, source, name, header_count, headers, header_names);
  if (status) {
    out.error = api.nvrtcGetErrorString(status);
    return out;
  }
  status = api.nvrtcCompileProgram(program, option_count, options);
  size_t log_bytes;
  out.log = fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog, &log_bytes);
  if (status) {
    out.error = api.nvrtcGetErrorString(status);
  } else {
    out.cubin = fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN, &out.cubin_bytes);
    out.error = out.cubin && out.cubin_bytes ? NULL : "NVRTC gave no cubin";
  }
  api.nvrtcDestroyProgram(&program);
  return out;
}
