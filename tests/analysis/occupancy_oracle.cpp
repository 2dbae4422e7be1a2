// Reads one configuration a line, and prints what NVIDIA's cuda_occupancy.h makes of it.
#include <climits>
#include <cstdio>

#include "cuda_occupancy.h"

int main() {
  int sm, warps, shared_kib, threads, registers, shared, dynamic, barriers, carveout;
  while (scanf("%d %d %d %d %d %d %d %d %d", &sm, &warps, &shared_kib, &threads, &registers, &shared,
               &dynamic, &barriers, &carveout) == 9) {
    cudaOccDeviceProp gpu;
    gpu.computeMajor = sm / 10;
    gpu.computeMinor = sm % 10;
    gpu.maxThreadsPerBlock = 1024;
    gpu.maxThreadsPerMultiprocessor = warps * 32;
    gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
    gpu.warpSize = 32;
    gpu.numSms = 1;
    gpu.sharedMemPerBlock = 48 * 1024;
    gpu.sharedMemPerMultiprocessor = shared_kib * 1024;
    gpu.reservedSharedMemPerBlock = sm >= 80 ? 1024 : 0;
    gpu.sharedMemPerBlockOptin = gpu.sharedMemPerMultiprocessor - gpu.reservedSharedMemPerBlock;

    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = INT_MAX;
    kernel.numRegs = registers;
    kernel.sharedSizeBytes = shared;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = dynamic;
    kernel.numBlockBarriers = barriers;

    cudaOccDeviceState state;
    state.carveoutConfig = carveout;  // -1 is the default
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, dynamic))
      return 1;
    // limitingFactors keeps the runner-up when barriers are the limit, so compare the limits.
    const int blocks = result.activeBlocksPerMultiprocessor;
    printf("%d %d\n", blocks,
           (result.blockLimitWarps == blocks) + 2 * (result.blockLimitRegs == blocks) +
               4 * (result.blockLimitSharedMem == blocks) + 8 * (result.blockLimitBlocks == blocks) +
               16 * (result.blockLimitBarriers == blocks));
  }
}
