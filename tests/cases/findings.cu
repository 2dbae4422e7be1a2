// A kernel for each finding, and beside most a twin that must not get it.
#include <cstdio>
#define KERNEL extern "C" __global__ void

KERNEL histogram(const int *keys, int *out, int n) {
  __shared__ int staged[32];
  int counts[24] = {};
  staged[threadIdx.x] = n;
  for (int i = 0; i < n; ++i) counts[keys[i * n]] += staged[i % 32];
  for (int i = 0; i < 24; ++i) out[i * n] = counts[i];
}
KERNEL unrolled(const int *keys, int *out, int n) {
  int counts[8] = {};
  for (int i = 0; i < n; ++i)
    for (int bin = 0; bin < 8; ++bin) counts[bin] += keys[i * n] == bin;
  for (int i = 0; i < 8; ++i) out[i * n] = counts[i];
}
KERNEL __maxnreg__(32) array_and_spills(volatile float *v, int pick) {
  float table[64], keep[48];
  for (int i = 0; i < 64; ++i) table[i] = v[i + 100];
#pragma unroll
  for (int i = 0; i < 48; ++i) keep[i] = v[i];
#pragma unroll
  for (int i = 0; i < 48; ++i) v[i] = keep[47 - i];
  v[99] = table[pick];
}
KERNEL array_and_cosine(float *v, int pick) {
  float table[16];
  for (int i = 0; i < 16; ++i) table[i] = v[i * pick];
  v[99] = cosf(v[98]);
  v[0] = table[pick];
}
KERNEL two_arrays(int *v, int n) {
  int fixed[2] = {v[0], v[1]}, left[32] = {}, right[64] = {};
  for (int i = 0; i < n; ++i) left[v[i * n]] += fixed[0], right[v[i * n + 99]] += fixed[1];
  v[0] = left[n] + right[n];
}
KERNEL either(float *v, int n) {
  float own[32];
  for (int i = 0; i < 32; ++i) own[i] = n + i;
  v[0] = (n > 5 ? own : v)[threadIdx.x];
}
__device__ __noinline__ void both(float x, float *out) { out[0] = x * x, out[1] = 1 / x; }
KERNEL out_parameter(float *v) {
  float first[2], second[2];
  both(v[0], first), both(v[9], second);
  v[0] = first[0] * first[1] + second[0] * second[1];
}
KERNEL sines(float *v, int n) {
  for (int i = 0; i < n; ++i) v[i * n] = sinf(v[i * n]);
}
KERNEL prints(int n) { printf("%d\n", n); }

KERNEL divides_wide(long long *v, long long by, int n) {
  for (int i = 0; i < n; ++i) v[i * n] /= by;
}
__device__ __noinline__ void divide(long long *v, long long by, int n) {
  for (int i = 0; i < n; ++i) v[i * n] /= by;
}
KERNEL divides_in_callee(long long *v, long long by, int n) { divide(v, by, n); }
KERNEL divides_once(long long *v, long long by, int n) {
  const long long step = v[0] / by;
  for (int i = 0; i < n; ++i) v[i * n] += step;
}
KERNEL divides_narrow(int *v, int by, int n) {
  for (int i = 0; i < n; ++i) v[i * n] /= by;
}

KERNEL double_literal(float *v, int n) {
  for (int i = 0; i < n; ++i) v[i * n] = v[i * n] * 0.1 + 0.3;
}

KERNEL copies_four(const float *__restrict__ in, float *out) {
  for (int i = 0; i < 4; ++i) out[4 * threadIdx.x + i] = in[4 * threadIdx.x + i];
}
KERNEL stencil(const float *in, float *out) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  out[at] = in[at] + in[at + 1] + in[at + 2] + in[at + 3];
}
KERNEL copies_vector(const float4 *in, float4 *out) { out[threadIdx.x] = in[threadIdx.x]; }
KERNEL copies_strided(const float *__restrict__ in, float *out) {
  for (int i = 0; i < 4; ++i) out[threadIdx.x + 256 * i] = in[threadIdx.x + 256 * i];
}

KERNEL recurrence(float *v, int n) {
  float slow = v[0], quick = v[1];
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    slow = fmaf(fmaf(fmaf(slow, slow, 1), slow, 2), slow, 3);
    quick += 1;
  }
  v[0] = slow, v[1] = quick;
}
