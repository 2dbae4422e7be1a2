// C = A * B^T with Hopper's warpgroup MMA, which reads both operands from shared memory.
// fp16 in, fp32 out; A is m x k, B is n x k, all row-major. Needs sm_90a.
// Launch: grid (n / 64, m / 64), block 128; m, n and k multiples of 64.
using Half = unsigned short;  // only moved here, never computed with
constexpr int TILE = 64, DEPTH = 64;

// wgmma reads "core matrices" of 8 rows by 16 bytes, each stored as 128 contiguous bytes.
using Tile = uint4[DEPTH / 8][TILE];  // [16-byte chunk along k][row]
constexpr unsigned long long BYTES_TO_NEXT_CHUNK = TILE * 16, BYTES_TO_NEXT_8_ROWS = 8 * 16;

__device__ __forceinline__ unsigned long long descriptor(const void *start) {
  const unsigned long long address = __cvta_generic_to_shared(start) & 0x3ffff;
  return address / 16 | BYTES_TO_NEXT_CHUNK / 16 << 16 | BYTES_TO_NEXT_8_ROWS / 16 << 32;
}

__device__ __forceinline__ void fill(Tile &tile, const Half *from, int k) {
#pragma unroll
  for (int pass = 0; pass < 4; ++pass) {
    const int row = threadIdx.x % TILE, chunk = threadIdx.x / TILE * 4 + pass;
    tile[chunk][row] = *reinterpret_cast<const uint4 *>(from + (size_t)row * k + chunk * 8);
  }
}

#define FOUR_SUMS(at) "+f"(sum[at]), "+f"(sum[at + 1]), "+f"(sum[at + 2]), "+f"(sum[at + 3])
#define ALL_SUMS FOUR_SUMS(0), FOUR_SUMS(4), FOUR_SUMS(8), FOUR_SUMS(12), \
                 FOUR_SUMS(16), FOUR_SUMS(20), FOUR_SUMS(24), FOUR_SUMS(28)

extern "C" __global__ void __launch_bounds__(128)
wgmma_gemm(int m, int n, int k, const Half *a, const Half *b, float *c) {
  __shared__ __align__(128) Tile a_tile, b_tile;
  a += (size_t)blockIdx.y * TILE * k;
  b += (size_t)blockIdx.x * TILE * k;

  float sum[32] = {};
#pragma unroll 1
  for (int done = 0; done < k; done += DEPTH) {
    fill(a_tile, a + done, k);
    fill(b_tile, b + done, k);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    asm volatile("wgmma.fence.sync.aligned;" : ALL_SUMS :: "memory");
#pragma unroll
    for (int chunk = 0; chunk < DEPTH / 8; chunk += 2)
      asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
                   "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
                   "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, "
                   "%30, %31}, %32, %33, 1, 1, 1, 0, 0;"
                   : ALL_SUMS : "l"(descriptor(a_tile[chunk])), "l"(descriptor(b_tile[chunk])));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" : ALL_SUMS :: "memory");
    __syncthreads();
  }

  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  c += (size_t)(blockIdx.y * TILE + warp * 16 + lane / 4) * n + blockIdx.x * TILE + lane % 4 * 2;
#pragma unroll
  for (int col = 0; col < TILE / 8; ++col) {
    const float *part = sum + col * 4;
    *reinterpret_cast<float2 *>(c + col * 8) = make_float2(part[0], part[1]);
    *reinterpret_cast<float2 *>(c + (size_t)8 * n + col * 8) = make_float2(part[2], part[3]);
  }
}
