// out = in transposed, for n x n floats, through a 32 x 32 tile in shared memory.
// Launch: grid (n / 32, n / 32), block (32, 8); n a multiple of 32.
constexpr int TILE = 32, ROWS_AT_ONCE = 8;

// With no padding a column of the tile lies in one bank, so reading it takes 32 turns.
// One word of padding a row spreads the column over all 32 banks.
template <int PADDING>
__device__ __forceinline__ void transpose(int n, const float *in, float *out) {
  __shared__ float tile[TILE][TILE + PADDING];
  const int x = threadIdx.x, y = threadIdx.y;
  in += (size_t)(blockIdx.y * TILE + y) * n + blockIdx.x * TILE + x;
  out += (size_t)(blockIdx.x * TILE + y) * n + blockIdx.y * TILE + x;
#pragma unroll
  for (int row = 0; row < TILE; row += ROWS_AT_ONCE)
    tile[y + row][x] = in[(size_t)row * n];
  __syncthreads();
#pragma unroll
  for (int row = 0; row < TILE; row += ROWS_AT_ONCE)
    out[(size_t)row * n] = tile[x][y + row];
}

extern "C" __global__ void __launch_bounds__(256)
transpose_conflicts(int n, const float *in, float *out) {
  transpose<0>(n, in, out);
}

extern "C" __global__ void __launch_bounds__(256)
transpose_padded(int n, const float *in, float *out) {
  transpose<1>(n, in, out);
}
