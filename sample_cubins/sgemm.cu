// C = A * B in single precision, row-major. A block computes a 128 x 128 tile of C,
// and each of its threads keeps an 8 x 8 tile of sums.
// Launch: grid (n / 128, m / 128), block 256; m and n multiples of 128, k a multiple of 8.
constexpr int TILE = 128, DEPTH = 8, PER_THREAD = 8;

// ROW_UNROLL is the only difference between the two kernels. With the row loop rolled up,
// `row` is known only at run time. Registers cannot be indexed, so `sum` goes to local memory.
template <int ROW_UNROLL>
__device__ __forceinline__ void multiply(int n, int k, const float *a, const float *b, float *c) {
  __shared__ __align__(16) float a_tile[DEPTH][TILE];
  __shared__ __align__(16) float b_tile[DEPTH][TILE];
  const int thread = threadIdx.x;
  const int first_row = thread / 16 * PER_THREAD, first_col = thread % 16 * PER_THREAD;
  const int a_row = thread / 2, a_col = thread % 2 * 4;
  const int b_row = thread / 32, b_col = thread % 32 * 4;
  a += (size_t)(blockIdx.y * TILE + a_row) * k + a_col;
  b += (size_t)b_row * n + blockIdx.x * TILE + b_col;
  c += (size_t)(blockIdx.y * TILE + first_row) * n + blockIdx.x * TILE + first_col;

  float sum[PER_THREAD][PER_THREAD] = {};
#pragma unroll 1
  for (int done = 0; done < k; done += DEPTH) {
    const float4 from_a = *reinterpret_cast<const float4 *>(a + done);
    const float4 from_b = *reinterpret_cast<const float4 *>(b + (size_t)done * n);
    a_tile[a_col + 0][a_row] = from_a.x;
    a_tile[a_col + 1][a_row] = from_a.y;
    a_tile[a_col + 2][a_row] = from_a.z;
    a_tile[a_col + 3][a_row] = from_a.w;
    *reinterpret_cast<float4 *>(&b_tile[b_row][b_col]) = from_b;
    __syncthreads();
#pragma unroll
    for (int step = 0; step < DEPTH; ++step) {
#pragma unroll ROW_UNROLL
      for (int row = 0; row < PER_THREAD; ++row) {
        const float left = a_tile[step][first_row + row];
#pragma unroll
        for (int col = 0; col < PER_THREAD; ++col)
          sum[row][col] += left * b_tile[step][first_col + col];
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int row = 0; row < PER_THREAD; ++row) {
    float4 *out = reinterpret_cast<float4 *>(c + (size_t)row * n);
    out[0] = make_float4(sum[row][0], sum[row][1], sum[row][2], sum[row][3]);
    out[1] = make_float4(sum[row][4], sum[row][5], sum[row][6], sum[row][7]);
  }
}

extern "C" __global__ void __launch_bounds__(256)
sgemm_local(int m, int n, int k, const float *a, const float *b, float *c) {
  multiply<1>(n, k, a, b, c);
}

extern "C" __global__ void __launch_bounds__(256)
sgemm_registers(int m, int n, int k, const float *a, const float *b, float *c) {
  multiply<PER_THREAD>(n, k, a, b, c);
}
