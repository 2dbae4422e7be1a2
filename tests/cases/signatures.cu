// Parameter layouts, and names that are easy to mishandle.
struct Triple { double x, y, z; };
struct Large { int words[2000]; };
template <typename A, typename B> struct Pair { A a; B b; };

__global__ void mixed(char c, Triple t, double *out, short s) { *out = c + t.x + t.z + s; }
__global__ void scale(float *v, float by, unsigned long long n) { v[n] *= by; }
__global__ void scale_pair(Pair<int, float> p, const float *__restrict__ in, float *out) {
  *out = in[p.a] * p.b;
}
extern "C" __global__ void large(int *out, Large all, int at) { *out = all.words[at]; }
extern "C" __global__ void f() {}
