// Loops whose trip counts follow from the launch. Each trip makes one store.
extern "C" __global__ void strided(volatile int *out, int n) {  // unrolled, after a division
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) *out = i;
}
extern "C" __global__ void wide(volatile int *out, long long from, long long to) {
  for (long long i = from; i < to; i += 1000000007LL) *out = 1;
}
extern "C" __global__ void triangle(volatile int *out, int n, int most) {
  for (int row = 0; row < n; ++row)
    for (int col = 0; col < min(row, most); ++col) *out = col;
}
extern "C" __global__ void halving(volatile int *out, int n) {
  for (n = abs(n); n; n >>= 1) *out = n;
}
extern "C" __global__ void between(volatile int *out, int n) {
  for (volatile int *end = out + n; out != end; ++out) *out = 1;
}
extern "C" __global__ void interior(volatile int *out, int n) {
  if (threadIdx.x == 0 || blockIdx.x == 0) return;
  for (int i = 0; i < n; ++i) *out = i;
}

// The launch says nothing about these two.
extern "C" __global__ void chase(volatile int *next) {
#pragma unroll 1
  for (int at = next[0]; at; at = next[at]) next[1] = at;
}
extern "C" __global__ void endless(volatile int *out) {
  for (;;) *out = 1;
}
