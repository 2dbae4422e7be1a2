// y = alpha * x + y: the smallest kernel that shows every kind of control code.
// Launch: one thread an element, any block size.
extern "C" __global__ void saxpy(int n, float alpha, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = alpha * x[i] + y[i];
}
