// A stand-in for libcuda.so.1: an "sm_86" that runs nothing and writes down what it is asked.
// It exercises our use of NVIDIA's bindings, and proves nothing about a card.
//
// STAND_IN_FOLDER gets `log` and each loaded module. A launch from the Nth module takes N * 100 us.
// STAND_IN_TROUBLE is what the second module does: hang, fault, crash or scribble.
// Kernels are taken to have saxpy's parameters.
#include <elf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long modules;
static double now_ms;
static int pending_error;

static FILE *open_in_folder(const char *name, const char *mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_FOLDER"), name);
  return fopen(path, mode);
}

static int note(const char *format, ...) {
  FILE *log = open_in_folder("log", "a");
  va_list values;
  va_start(values, format);
  vfprintf(log, format, values);
  va_end(values);
  return fclose(log);
}

static int trouble_is(const char *name) {
  const char *trouble = getenv("STAND_IN_TROUBLE");
  return trouble && !strcmp(trouble, name);
}

static int succeed(void) { return 0; }
static int unsupported(void) { return 801; }
static int init(unsigned flags) { return trouble_is("no-device") ? 100 : note("pid %d\n", getpid()); }
static int version(int *out) { *out = 13000; return 0; }
static int device(int *out, int ordinal) { *out = ordinal; return 0; }
static int attribute(int *out, int which, int dev) { *out = which == 75 ? 8 : 6; return 0; }
static int device_name(char *out, int size, int dev) { snprintf(out, size, "Stand-in"); return 0; }
static int handle(void **out) { *out = calloc(1, sizeof(double)); return 0; }
static int allocate(void **out, size_t size) { *out = malloc(size); return 0; }
static int copy(void *to, const void *from, size_t size) { memcpy(to, from, size); return 0; }
static int record(double *event) { *event = now_ms; return 0; }
static int synchronize(void) { return pending_error; }
static int elapsed(float *out, double *start, double *stop) { *out = *stop - *start; return 0; }
static int set_attribute(long f, int which, int value) { return note("attribute %d %d\n", which, value); }

static int load(long *out, const Elf64_Ehdr *image) {
  char name[32];
  snprintf(name, sizeof name, "module%ld", *out = ++modules);
  FILE *file = open_in_folder(name, "wb");
  fwrite(image, 1, image->e_phoff + image->e_phnum * image->e_phentsize, file);
  return fclose(file);
}

static int function(long *out, long module, const char *name) {
  *out = module;
  return note("function %s\n", name);
}

static int launch(long module, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                  unsigned bz, unsigned shared, void *stream, void **args, void **extra) {
  float *x = *(float **)args[2], *y = *(float **)args[3];
  note("launch %ld grid %u %u %u block %u %u %u shared %u n %d alpha %g x %g y %g\n", module, gx, gy,
       gz, bx, by, bz, shared, *(int *)args[0], *(float *)args[1], x[1], y[1]);
  printf("a kernel's printf\n");
  fflush(stdout);
  now_ms += 0.1 * module;
  y[1] += 1;
  if (module != 2) return 0;
  if (trouble_is("hang")) sleep(600);
  if (trouble_is("fault")) pending_error = 700;
  if (trouble_is("crash")) _exit(9);
  if (trouble_is("scribble")) y[0] = -1;
  return 0;
}

int cuGetProcAddress_v2(const char *name, void **out, int cuda, unsigned long flags, int *status) {
  static const struct { const char *name; void *function; } known[] = {
      {"cuInit", init}, {"cuDriverGetVersion", version}, {"cuDeviceGet", device},
      {"cuDeviceGetAttribute", attribute}, {"cuDeviceGetName", device_name},
      {"cuDevicePrimaryCtxRetain", handle}, {"cuCtxSetCurrent", succeed},
      {"cuStreamCreate", handle}, {"cuEventCreate", handle}, {"cuMemAlloc", allocate},
      {"cuMemcpyHtoD", copy}, {"cuMemcpyDtoH", copy}, {"cuModuleLoadData", load},
      {"cuModuleGetFunction", function}, {"cuFuncSetAttribute", set_attribute},
      {"cuLaunchKernel", launch}, {"cuEventRecord", record}, {"cuEventSynchronize", synchronize},
      {"cuEventElapsedTime", elapsed}};
  *out = unsupported;
  for (size_t at = 0; at < sizeof known / sizeof *known; ++at)
    if (!strcmp(name, known[at].name)) *out = known[at].function;
  if (status) *status = 0;
  return 0;
}
