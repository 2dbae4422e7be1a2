import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(a, b, c, k, TILE: tl.constexpr):
    """c = a @ b, for a of TILE by k and b of k by TILE."""
    rows, depth = tl.arange(0, TILE), tl.arange(0, 32)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 32):
        left = tl.load(a + rows[:, None] * k + start + depth[None, :])
        right = tl.load(b + (start + depth[:, None]) * TILE + rows[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * TILE + rows[None, :], total)


def compiled_matmul(sm, tile, warps):
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "k": "i32", "TILE": "constexpr"}
    source = ASTSource(matmul, signature, {"TILE": tile})
    return triton.compile(source, GPUTarget("cuda", sm, 32), {"num_warps": warps})
