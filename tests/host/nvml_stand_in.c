/* A stand-in libnvidia-ml.so.1 for the real pynvml. Environment variables describe the host:
   NVML_INIT (the error of nvmlInit), NVML_DRIVER, NVML_CUDA, and for each GPU and each MIG slot
   NVML_GPU<i> or NVML_GPU<100 * (i + 1) + slot> = "handle-error major minor MiB name".
   A major below 0 is the error of the capability call, and 0 MiB refuses the memory call.
   The UUID of NVML_GPU<n> is GPU-<n>, or MIG-<n> for a slot. Errors are those that nvml.h lists for each call; that a
   slot's handle is an invalid argument to the calls for a whole GPU is assumed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { UNINITIALIZED = 1, INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND = 6, INSUFFICIENT_SIZE };
enum { SLOTS = 7, FIRST_SLOT = 100 };
typedef struct { int found, error, major, minor; unsigned long long mib; char name[96]; } Gpu;

static int users; /* nvmlInit and nvmlShutdown are counted */
#define STARTED if (!users) return UNINITIALIZED
#define KNOWN(handle) STARTED; if (!gpu(handle - 1).found) return INVALID_ARGUMENT
#define WHOLE_GPU(handle) KNOWN(handle); if (handle > FIRST_SLOT) return INVALID_ARGUMENT

static Gpu gpu(long index) {
    char key[32];
    Gpu g = {0};
    snprintf(key, sizeof key, "NVML_GPU%ld", index);
    const char *text = getenv(key);
    if (text) g.found = sscanf(text, "%d %d %d %llu %95[^\n]", &g.error, &g.major, &g.minor, &g.mib, g.name);
    return g;
}

static unsigned count(void) { unsigned n = 0; while (gpu(n).found) ++n; return n; }

static int open_gpu(long index, long *handle) {
    *handle = index + 1;
    return gpu(index).found ? gpu(index).error : NOT_FOUND;
}

static int copy(char *out, unsigned size, const char *text) {
    if (strlen(text) >= size) return INSUFFICIENT_SIZE;
    strcpy(out, text);
    return 0;
}

int nvmlInitWithFlags(unsigned flags) {
    int error = getenv("NVML_INIT") ? atoi(getenv("NVML_INIT")) : 0;
    users += !error;
    return error;
}

int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { STARTED; --users; return 0; }
const char *nvmlErrorString(int error) { return "stand-in error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { STARTED; return copy(out, size, getenv("NVML_DRIVER")); }
int nvmlSystemGetCudaDriverVersion(int *out) { *out = atoi(getenv("NVML_CUDA")); return 0; }
int nvmlDeviceGetCount_v2(unsigned *out) { STARTED; *out = count(); return 0; }
int nvmlDeviceGetIndex(long handle, unsigned *out) { WHOLE_GPU(handle); *out = handle - 1; return 0; }
int nvmlDeviceGetName(long handle, char *out, unsigned size) { KNOWN(handle); return copy(out, size, gpu(handle - 1).name); }
int nvmlDeviceGetMaxMigDeviceCount(long handle, unsigned *out) { WHOLE_GPU(handle); *out = SLOTS; return 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle) {
    STARTED;
    return index < count() ? open_gpu(index, handle) : INVALID_ARGUMENT;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, long *handle) {
    STARTED;
    long index;
    return sscanf(uuid, "%*3[GPUMI]-%ld", &index) == 1 ? open_gpu(index, handle) : NOT_FOUND;
}

int nvmlDeviceGetMigDeviceHandleByIndex(long handle, unsigned slot, long *out) {
    WHOLE_GPU(handle);
    return slot < SLOTS ? open_gpu(FIRST_SLOT * handle + slot, out) : INVALID_ARGUMENT;
}

int nvmlDeviceGetCudaComputeCapability(long handle, int *major, int *minor) {
    WHOLE_GPU(handle);
    *major = gpu(handle - 1).major;
    *minor = gpu(handle - 1).minor;
    return *major < 0 ? -*major : 0;
}

int nvmlDeviceGetMemoryInfo(long handle, unsigned long long *total) {
    KNOWN(handle);
    *total = gpu(handle - 1).mib << 20;
    return *total ? 0 : NO_PERMISSION;
}

int nvmlDeviceGetMigMode(long handle, unsigned *current, unsigned *pending) {
    WHOLE_GPU(handle);
    *current = *pending = 1;
    return gpu(FIRST_SLOT * handle).found ? 0 : NOT_SUPPORTED;
}
