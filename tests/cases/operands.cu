// Instructions with wide or hidden operands that the samples and nvJPEG lack.
#define KERNEL extern "C" __global__ void
#define MMA4(name, op, type, constraint)                                                     \
  KERNEL name(type *v, unsigned *w) {                                                        \
    asm(op " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                          \
        : constraint(v[0]), constraint(v[1]), constraint(v[2]), constraint(v[3])             \
        : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(w[4]), "r"(w[5]));                 \
  }

#if __CUDA_ARCH__ >= 800
MMA4(int8, "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32", int, "+r")
MMA4(tf32, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", float, "+f")
MMA4(bf16, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32", float, "+f")
KERNEL fp64(double *v) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
      : "+d"(v[0]), "+d"(v[1]) : "d"(v[2]), "d"(v[3]));
}
KERNEL sparse(float *v, unsigned *w) {
  asm("mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},"
      "{%4,%5,%6,%7}, {%8,%9,%10,%11}, {%0,%1,%2,%3}, %12, 0;"
      : "+f"(v[0]), "+f"(v[1]), "+f"(v[2]), "+f"(v[3])
      : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "r"(w[4]), "r"(w[5]), "r"(w[6]), "r"(w[7]),
        "r"(w[8]));
}
KERNEL zero_fill(const float4 *in, unsigned to, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to + 16 * threadIdx.x),
               "l"(in + threadIdx.x), "r"(threadIdx.x < bytes ? 16 : 0));
}
#endif
#if __CUDA_ARCH__ >= 890
MMA4(fp8, "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32", float, "+f")
#endif
KERNEL half_sums(unsigned *w) {
  asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3}, {%4}, {%0,%1};"
      : "+r"(w[0]), "+r"(w[1]) : "r"(w[2]), "r"(w[3]), "r"(w[4]));
}

#if __CUDA_ARCH__ >= 900
KERNEL bulk(const void *map, void *global, unsigned shared, int x, int y) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%0+64];"
               ::"r"(shared), "l"(global), "r"(x));
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(global), "r"(shared), "r"(y));
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], %2;" ::"l"(global), "r"(shared), "r"(y));
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(x));
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2,%3}], [%0+64];"
               ::"r"(shared), "l"(map), "r"(x), "r"(y));
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2,%3}], [%0];" ::"r"(shared), "l"(map), "r"(x), "r"(y));
  asm volatile("cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%1, {%2}], [%0];" ::"r"(shared), "l"(map), "r"(x));
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1,%2}, [%0+64];"
               ::"r"(shared + threadIdx.x), "r"(x), "r"(y));
  atomicAdd((float4 *)global + threadIdx.x, make_float4(x, y, 1, 2));
}
#endif
#ifdef __CUDA_ARCH_FEAT_SM100_ALL
KERNEL tensor_memory(unsigned *w, unsigned long long a, unsigned long long b, unsigned at) {
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(at));
  asm volatile("tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, 1;" ::"r"(at), "l"(a), "l"(b), "r"(at + 9));
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [%0];" ::"r"(at));
  asm volatile("tcgen05.ld.sync.aligned.16x128b.x2.b32 {%0,%1,%2,%3}, [%4];"
               : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "r"(at));
  asm volatile("tcgen05.st.sync.aligned.32x32b.x2.b32 [%2], {%0,%1};" ::"r"(w[4]), "r"(w[5]), "r"(at));
}
#endif

KERNEL textures(float4 *v, cudaTextureObject_t t, cudaSurfaceObject_t s, int i) {
  const float x = threadIdx.x, y = threadIdx.y;
  v[0] = tex2D<float4>(t, x, y);
  v[1].x = tex1Dfetch<float>(t, threadIdx.x);
  v[2] = tex3D<float4>(t, x, y, x + y);
  *(float2 *)(v + 3) = tex2DLod<float2>(t, x, y, x * y);
  v[4] = tex2Dgather<float4>(t, y, x);
  v[5].x = tex2DLayered<float>(t, x, y, i);
  v[6] = surf2Dread<float4>(s, threadIdx.x, i);
  surf2Dwrite(v[7], s, threadIdx.x, threadIdx.y);
  surf1Dwrite(x, s, threadIdx.x);
}

KERNEL wide_scalars(unsigned long long *v, double *d, int *w) {
  __shared__ unsigned long long shared[32];
  v[0] = atomicCAS(v + 1 + threadIdx.x, v[2], v[3]) + atomicCAS(shared + threadIdx.x, v[4], v[5]);
  v[6] = atomicExch(v + threadIdx.x + 99, clock64()) + __umul64hi(v[7], v[8]);
  w[0] = __match_any_sync(~0u, v[threadIdx.x]) + __isShared(w + threadIdx.x);
  d[0] = rint(d[1]) + (double)v[9] + (float)d[2];
  v[10] = d[3];
  asm volatile("prefetch.global.L2 [%0];" ::"l"(v + threadIdx.x));
}
