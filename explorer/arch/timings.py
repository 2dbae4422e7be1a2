"""How long things take on each generation, in cycles. No figure is fitted to a kernel.

Huerta: Huerta et al., "Dissecting and Modeling the Architecture of Modern GPU Cores", MICRO 2025.
Notes: github.com/cicuvc/nvidia-sass-document, one person's unreviewed measurements.
"""

from dataclasses import dataclass

from explorer.arch.targets import Target

# Stall 0 drains the pipeline, which was measured at 34 to 45 cycles (Huerta; basalt).
DRAIN_CYCLES = 40
# A yielding warp cannot issue in the very next cycle (Huerta).
LEAST_CYCLES_AFTER_YIELD = 2
# From issue until a read barrier clears: 9 to 18 by instruction and width (Huerta, table 2).
OPERAND_READ_CYCLES = 11
CONSTANT_LOAD_CYCLES = 26  # Huerta, table 2
SFU_CYCLES = 18  # dependent chains of POPC on sm_120 (basalt) and MUFU on sm_86 (DocumentSASS)
SLOW_FP64_CYCLES = 64  # dependent chains on sm_120 (basalt)
OTHER_RESULT_CYCLES = 25  # a guess, for S2R and whatever else sets a write barrier

# Cycles that a warp instruction keeps its scheduler's pipe busy (Notes). Others take one.
PIPE_CYCLES = {"alu": 2, "imad": 2, "fp16": 2, "uniform": 2, "sfu": 8}
WIDE_IMAD_PIPE_CYCLES = 4
# An SM takes one memory instruction every 2 cycles from its four schedulers (Huerta),
# and moves 128 bytes a cycle.
CYCLES_PER_MEMORY_INSTRUCTION = 2
MEMORY_BYTES_PER_CYCLE = 128


@dataclass(frozen=True)
class Timings:
    fp32_pipe: int
    fp64_pipe: int  # consumer chips share one slow unit, 16 cycles an instruction, per SM
    tensor_fmas: int  # fp16 multiply-adds per SM and cycle
    shared: int
    l1: int
    l2: int
    dram: int


# Pipes: Notes. Tensor rates of sm_80 and sm_86: Sun et al.; of sm_90: Luo et al.
# Latencies: Jia et al. (sm_70), sjfeng1999/gpu-arch-microbenchmark (sm_75), Abdelkhalik et al.
# (sm_80), Luo et al. (sm_90). What these do not give is a guess, taken from the nearest row.
_TIMINGS = {
    70: Timings(2, 4, 512, shared=19, l1=28, l2=193, dram=375),
    75: Timings(2, 64, 512, shared=23, l1=32, l2=236, dram=375),
    80: Timings(2, 4, 1024, shared=23, l1=33, l2=200, dram=290),
    86: Timings(1, 64, 512, shared=23, l1=33, l2=200, dram=290),
    90: Timings(1, 2, 2048, shared=29, l1=33, l2=263, dram=479),
    110: Timings(1, 64, 512, shared=29, l1=33, l2=263, dram=479),
}


def timings(target: Target) -> Timings:
    """The row of the latest generation that is no newer than `target`."""
    return _TIMINGS[max(sm for sm in _TIMINGS if sm <= target.sm)]
