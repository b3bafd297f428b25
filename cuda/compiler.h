// NVRTC, loaded at run time. Its few prototypes are repeated here so that no toolkit is needed to build.
#pragma once

#include <stddef.h>

enum { ESPALIER_MAX_ARCHITECTURES = 256 };

typedef struct {
  void *handle;
  char error[512];  // why it could not be loaded
  char path[4096];
  int major, minor;
  int architecture_count;
  int architectures[ESPALIER_MAX_ARCHITECTURES];
} espalier_nvrtc;

// The caller frees log and cubin. error is NULL on success, and is NVRTC's to keep.
typedef struct {
  const char *error;
  char *log;
  char *cubin;
  size_t cubin_bytes;
} espalier_compiled;

// Loads a library by name or path, for the life of the process. Returns 0 on failure.
int espalier_nvrtc_open(const char *name, espalier_nvrtc *library);

espalier_compiled espalier_nvrtc_compile(void *handle, const char *source, const char *name, int header_count,
                                         const char **headers, const char **header_names, int option_count,
                                         const char **options);
