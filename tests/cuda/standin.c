/* Answers for NVIDIA's driver, runtime, cuBLAS, cuDNN, NVRTC and NVML, well enough for ONNX
 * Runtime's CUDA provider to run. Device memory is counted and has no contents, and no kernel runs.
 * standin.py makes every function that is not here return success. */

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { OUT_OF_MEMORY = 2, OLD_DRIVER = 35, NO_SUCH_DEVICE = 101, ILLEGAL_ADDRESS = 700 };
enum { TO_HOST = 2, PAGE = 4096 };

/* `Card` in standin.py. It lies in a file, so that a test can watch and change it from outside. */
static volatile struct {
    int64_t size, neighbour, held, peak, allocations, driver, capability, error, busy_microseconds;
    int64_t lstm_launches, lstm_error, cublas_refusals;
} *card;

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
static __thread int last_error;
static int fault; /* It lasts until the process ends. */

__attribute__((constructor)) static void insert_card(void) {
    int file = open(getenv("STANDIN_CARD"), O_RDWR);
    card = mmap(NULL, sizeof *card, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

static int64_t free_bytes(void) { return card->size - card->neighbour - card->held; }

static int status(void) { return card->driver < RUNTIME_VERSION ? OLD_DRIVER : card->error ?: fault; }

/* Errors */

int cudaPeekAtLastError(void) { return status() ?: last_error; }

int cudaGetLastError(void) {
    int error = cudaPeekAtLastError();
    last_error = 0;
    return error;
}

const char *cudaGetErrorString(int error) {
    switch (error) {
    case OUT_OF_MEMORY: return "out of memory";
    case OLD_DRIVER: return "CUDA driver version is insufficient for CUDA runtime version";
    case ILLEGAL_ADDRESS: return "an illegal memory access was encountered";
    default: return "unknown error";
    }
}

const char *cudaGetErrorName(int error) { return cudaGetErrorString(error); }

/* Memory. A block is addresses that cannot be touched, after one page that holds its size. */

int cudaMalloc(char **block, size_t size) {
    pthread_mutex_lock(&accounts);
    int error = status() ?: (int64_t)size > free_bytes() ? OUT_OF_MEMORY : 0;
    if (error) {
        last_error = error;
    } else {
        size_t *header = mmap(NULL, PAGE + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(header, PAGE, PROT_READ | PROT_WRITE);
        *header = size;
        *block = (char *)header + PAGE;
        card->allocations += size > PAGE;
        card->held += size;
        if (card->held > card->peak) card->peak = card->held;
    }
    pthread_mutex_unlock(&accounts);
    return error;
}

int cudaFree(char *block) {
    if (!block) return 0;
    size_t size = *(size_t *)(block - PAGE);
    munmap(block - PAGE, PAGE + size);
    pthread_mutex_lock(&accounts);
    card->held -= size;
    pthread_mutex_unlock(&accounts);
    return 0;
}

int cudaMallocHost(void **block, size_t size) { return posix_memalign(block, PAGE, size); }
int cudaHostAlloc(void **block, size_t size) { return cudaMallocHost(block, size); }
int cudaFreeHost(void *block) { return free(block), 0; }

int cudaMemGetInfo(size_t *available, size_t *total) {
    *available = free_bytes(), *total = card->size;
    return 0;
}

int cuMemGetInfo_v2(size_t *available, size_t *total) { return cudaMemGetInfo(available, total); }
int cuDeviceTotalMem_v2(size_t *total) { return *total = card->size, 0; }

/* Whatever is read back is a half, which will do for a probability. */
int cudaMemcpy(float *to, const void *from, size_t size, int direction) {
    for (size_t at = 0; direction == TO_HOST && at < size / sizeof *to; at++) to[at] = 0.5;
    return status();
}

int cudaMemcpyAsync(void *to, const void *from, size_t size, int direction) {
    return cudaMemcpy(to, from, size, direction);
}

/* Streams */

int cudaStreamSynchronize(void) {
    /* A batch keeps its memory while the device works, so two threads' batches can overlap. */
    if (card->busy_microseconds) usleep(card->busy_microseconds);
    return status();
}

int cudaStreamIsCapturing(void *stream, int *capturing) { return *capturing = 0; }
int cudaLaunchHostFunc(void *stream, void (*call)(void *), void *data) { return call(data), 0; }

/* Handles need only differ from each other and from null. */

int new_handle(uintptr_t *handle) {
    static _Atomic uintptr_t count;
    return *handle = ++count * PAGE, 0;
}

/* The device */

int cudaSetDevice(int device) { return status() ?: device ? NO_SUCH_DEVICE : 0; }
int cudaGetDevice(int *device) { return *device = 0; }
int cudaGetDeviceCount(int *count) { return *count = 1, status(); }
int cudaRuntimeGetVersion(int *version) { return *version = RUNTIME_VERSION, 0; }
int cudaDriverGetVersion(int *version) { return *version = card->driver, 0; }
int cuDriverGetVersion(int *version) { return cudaDriverGetVersion(version); }
int cuDeviceGet(int *device, int index) { return *device = index, index ? NO_SUCH_DEVICE : 0; }
int cuDeviceGetName(char *name, int room) { return strncpy(name, "Stand-in", room), 0; }
int cuDeviceGetUuid_v2(char *uuid) { return memset(uuid, 0x11, 16), 0; }

int cuDeviceGetAttribute(int *value, int attribute) {
    enum { WARP_SIZE = 10, MAJOR = 75, MINOR = 76 };
    switch (attribute) {
    case WARP_SIZE: return *value = 32, 0;
    case MAJOR: return *value = card->capability / 10, 0;
    case MINOR: return *value = card->capability % 10, 0;
    default: return *value = 1024, 0;
    }
}

int cudaDeviceGetAttribute(int *value, int which) { return cuDeviceGetAttribute(value, which); }

/* Up to `minor`, CUDA 12 and 13 lay cudaDeviceProp out alike. What is read past it is limits. */
struct properties {
    char name[256], identity[28];
    size_t memory, shared_memory;
    int registers, warp_size;
    size_t pitch;
    int threads, block[3], grid[3];
    size_t constant_memory;
    int major, minor, limits[96];
};

int cudaGetDeviceProperties(struct properties *found) {
    *found = (struct properties){
        .name = "Stand-in", .memory = card->size, .shared_memory = 48 << 10, .warp_size = 32,
        .threads = 1024, .block = {1024, 1024, 64}, .grid = {INT32_MAX, 65535, 65535},
        .major = card->capability / 10, .minor = card->capability % 10,
        .limits = {[0 ... 95] = 1024},
    };
    return status();
}

int cudaGetDeviceProperties_v2(struct properties *found) { return cudaGetDeviceProperties(found); }

/* The LSTM kernel. Its launches are counted, and its three arguments must be on the device. */

static char lstm;

int cuModuleGetFunction(void **function, void *module, const char *name) {
    return *function = strcmp(name, "lstm") ? module : &lstm, 0;
}

int cuLaunchKernel(void *function, int windows, int grid_y, int grid_z, int threads, int block_y,
                   int block_z, int shared_bytes, void *stream, char ***arguments) {
    if (function != &lstm) return 0;
    for (int at = 0; at < 3; at++)
        if (!access(*arguments[at], F_OK) || errno != EFAULT) return ILLEGAL_ADDRESS;
    if (card->lstm_error == ILLEGAL_ADDRESS) fault = ILLEGAL_ADDRESS;
    card->lstm_launches++;
    return status() ?: card->lstm_error;
}

int cuGetErrorString(int error, const char **text) { return *text = cudaGetErrorString(error), 0; }

/* NVML */

int nvmlDeviceGetHandleByUUID(const char *uuid, uintptr_t *handle) { return new_handle(handle); }

int nvmlDeviceGetMemoryInfo(void *handle, struct { uint64_t total, free, used; } *memory) {
    memory->total = card->size, memory->free = free_bytes();
    memory->used = memory->total - memory->free;
    return 0;
}

/* cuBLAS and cuDNN. Their work spaces are given as tiny, since only the real ones know them. */

int cublasGemmEx(void) {
    enum { ALLOCATION_FAILED = 3 };
    return card->cublas_refusals ? card->cublas_refusals--, ALLOCATION_FAILED : 0;
}

const char *cublasGetStatusString(int status) { return "the resource allocation failed"; }
int cublasGetMathMode(void *handle, int *mode) { return *mode = 0; }
size_t cudnnGetVersion(void) { return 91000; }
int cudnnDropoutGetStatesSize(void *handle, size_t *size) { return *size = PAGE, 0; }

int cudnnGetRNNTempSpaceSizes(void *handle, void *rnn, int mode, void *x, size_t *work, size_t *kept) {
    return *work = PAGE, *kept = 0;
}

int cudnnGetRNNWeightParams(void *handle, void *rnn, int layer, size_t size, void *weights, int gate,
                            void *matrix_shape, void **matrix, void *bias_shape, void **bias) {
    return *matrix = *bias = weights, 0;
}

int cudnnGetTensorNdDescriptor(void *tensor, int room, int *type, int *rank, int *sizes, int *strides) {
    for (int axis = 0; axis < room; axis++) sizes[axis] = strides[axis] = 1;
    return *rank = room, *type = 0;
}

int cudnnGetReductionIndicesSize(void *handle, void *reduction, void *from, void *to, size_t *size) {
    return *size = 0;
}

int cudnnGetReductionWorkspaceSize(void *handle, void *reduction, void *from, void *to, size_t *size) {
    return *size = PAGE, 0;
}
