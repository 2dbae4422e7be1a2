// C = A * B^T on tensor cores: fp16 in, fp32 out; A is m x k, B is n x k, all row-major.
// cp.async fills one shared-memory stage while ldmatrix and mma.sync drain the other.
// Launch: grid (n / 64, m / 64), block 128; m and n multiples of 64, k a multiple of 32.
using Half = unsigned short;  // only moved here, never computed with
constexpr int TILE = 64, DEPTH = 32;
constexpr int PITCH = DEPTH + 8;  // keeps the eight rows of an ldmatrix in different banks
using Stage = Half[TILE][PITCH];

__device__ __forceinline__ unsigned shared_address(const void *pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ void start_copy(Stage &stage, const Half *from, int k) {
#pragma unroll
  for (int pass = 0; pass < 2; ++pass) {
    const int row = pass * 32 + threadIdx.x / 4, col = threadIdx.x % 4 * 8;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :: "r"(shared_address(&stage[row][col])), "l"(from + (size_t)row * k + col)
                 : "memory");
  }
}

__device__ __forceinline__ void load_fragment(unsigned (&into)[4], const Half *row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3])
               : "r"(shared_address(row)) : "memory");
}

__device__ __forceinline__ void mma(float (&sum)[4], const unsigned (&a)[4], const unsigned *b) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

extern "C" __global__ void __launch_bounds__(128)
hgemm(int m, int n, int k, const Half *a, const Half *b, float *c) {
  __shared__ __align__(16) Stage a_stages[2], b_stages[2];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int warp_row = warp / 2 * 32, warp_col = warp % 2 * 32;
  a += (size_t)blockIdx.y * TILE * k;
  b += (size_t)blockIdx.x * TILE * k;

  start_copy(a_stages[0], a, k);
  start_copy(b_stages[0], b, k);
  asm volatile("cp.async.commit_group;");

  float sum[2][4][4] = {};
#pragma unroll 1
  for (int done = 0, now = 0; done < k; done += DEPTH, now ^= 1) {
    if (done + DEPTH < k) {
      start_copy(a_stages[now ^ 1], a + done + DEPTH, k);
      start_copy(b_stages[now ^ 1], b + done + DEPTH, k);
    }
    asm volatile("cp.async.commit_group;");
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    __syncthreads();
#pragma unroll
    for (int step = 0; step < DEPTH; step += 16) {
      unsigned from_a[2][4], from_b[2][4];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int a_row = warp_row + half * 16 + lane % 16;
        const int b_row = warp_col + half * 16 + lane / 16 * 8 + lane % 8;
        load_fragment(from_a[half], &a_stages[now][a_row][step + lane / 16 * 8]);
        load_fragment(from_b[half], &b_stages[now][b_row][step + lane / 8 % 2 * 8]);
      }
#pragma unroll
      for (int row = 0; row < 2; ++row)
#pragma unroll
        for (int col = 0; col < 4; ++col)
          mma(sum[row][col], from_a[row], &from_b[col / 2][col % 2 * 2]);
    }
    __syncthreads();
  }

  c += (size_t)(blockIdx.y * TILE + warp_row + lane / 4) * n;
  c += blockIdx.x * TILE + warp_col + lane % 4 * 2;
#pragma unroll
  for (int row = 0; row < 2; ++row)
#pragma unroll
    for (int col = 0; col < 4; ++col) {
      float *out = c + (size_t)row * 16 * n + col * 8;
      const float *part = sum[row][col];
      *reinterpret_cast<float2 *>(out) = make_float2(part[0], part[1]);
      *reinterpret_cast<float2 *>(out + (size_t)8 * n) = make_float2(part[2], part[3]);
    }
}
