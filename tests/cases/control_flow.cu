// A jump table, direct and indirect calls, a library helper and an external call.
#include <cstdio>
__device__ int table[4];
__device__ __noinline__ int scaled(int x) { return x * table[x & 3]; }
__device__ __noinline__ int shifted(int x) { return x + table[x & 1]; }

__global__ void dispatch(int *p, long long divisor) {
  int (*chosen)(int) = p[3] ? scaled : shifted;
  switch (p[0]) {
    case 0: p[1] = scaled(2); break;
    case 1: p[2] = 3; break;
    case 2: p[7] += 1; break;
    case 3: printf("x"); break;
    case 4: p[9] *= 3; break;
    case 5: p[11] = chosen(3); break;
    case 6: p[5] = p[6] / divisor;
  }
}
