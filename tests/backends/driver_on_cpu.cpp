// The part of NVIDIA's driver that launches lstm.cu, which runs here as plain C++.
//
// Each of a block's threads is a coroutine that runs from one barrier to the next. Their order
// changes from block to block, so a missing barrier gives wrong numbers.

#include <math.h>
#include <ucontext.h>

static struct { int x, y; } threadIdx, blockIdx;
static ucontext_t launcher, threads[4 * SIZE];

#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
#define __syncthreads() swapcontext(&threads[threadIdx.x], &launcher)
#include "lstm.cu"

static void **arguments;
static int running;

static void run_thread() {
  lstm(*(float **)arguments[0], *(float **)arguments[1], *(int **)arguments[2]);
  running--;
}

static void run_block(int size, bool backwards) {
  static char stacks[4 * SIZE][1 << 15];
  for (int thread = 0; thread < size; thread++) {
    getcontext(&threads[thread]);
    threads[thread].uc_stack = {.ss_sp = stacks[thread], .ss_size = sizeof stacks[thread]};
    threads[thread].uc_link = &launcher;
    makecontext(&threads[thread], run_thread, 0);
  }
  for (running = size; running;)
    for (int turn = 0; turn < size; turn++) {
      threadIdx.x = backwards ? size - 1 - turn : turn;
      swapcontext(&launcher, &threads[threadIdx.x]);
    }
}

extern "C" {
int cuDeviceGet() { return 0; }
int cuDevicePrimaryCtxRetain() { return 0; }
int cuCtxSetCurrent() { return 0; }
int cuModuleLoadData() { return 0; }
int cuModuleGetFunction() { return 0; }
int cuStreamSynchronize() { return 0; }

int cuLaunchKernel(void *, int grid_x, int grid_y, int, int block_x, int, int, int, void *,
                   void **given) {
  arguments = given;
  for (blockIdx.x = 0; blockIdx.x < grid_x; blockIdx.x++)
    for (blockIdx.y = 0; blockIdx.y < grid_y; blockIdx.y++) run_block(block_x, blockIdx.x % 2);
  return 0;
}
}
