// *total += the sum of n values: a grid-stride loop, warp shuffles, then one atomic a block.
// Launch: any grid, block a multiple of 32. A template, so its names are mangled.
template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value += __shfl_down_sync(0xffffffff, value, distance);
  return value;
}

template <typename T>
__global__ void reduce_sum(int n, const T *values, T *total) {
  __shared__ T per_warp[32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  T sum = 0;
#pragma unroll 1
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    sum += values[i];
  sum = warp_sum(sum);
  if (lane == 0) per_warp[warp] = sum;
  __syncthreads();
  if (warp == 0) {
    sum = warp_sum(lane < blockDim.x / 32 ? per_warp[lane] : T(0));
    if (lane == 0) atomicAdd(total, sum);
  }
}

template __global__ void reduce_sum<float>(int, const float *, float *);
template __global__ void reduce_sum<double>(int, const double *, double *);
