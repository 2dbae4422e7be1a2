"""What one instruction costs: the pipe that it occupies, and how long its result takes."""

import re
from typing import NamedTuple

from explorer.arch import timings as facts
from explorer.arch.opcodes import UNIT_OF
from explorer.arch.targets import SCHEDULERS_PER_SM, WARP_SIZE
from explorer.sass.syntax import Parts, bytes_per_lane

_MMA_SHAPE = re.compile(r"(64|16|8)x?(8|\d+(?=x))x?(\d+)")
# The work of a multiply-add, relative to one in fp16, by the first letter of the opcode.
_MMA_WEIGHT = {"H": 1, "I": 1 / 2, "Q": 1 / 2, "O": 1 / 4, "B": 1 / 16, "D": 16}


class Cost(NamedTuple):
    pipe: str
    busy: float  # cycles of one scheduler's share of the pipe
    latency: float  # until its write barrier clears
    global_bytes: int = 0


def cost_of(parts: Parts, timings: facts.Timings, global_latency: float) -> Cost | None:
    """None for an instruction that the model has no figures for."""
    match unit := UNIT_OF.get(parts.opcode):
        case None | "tensor_memory":
            return None
        case "async_copy" if parts.opcode != "LDGSTS":
            return None
        case "tensor":
            return _mma_cost(parts, timings)
        case "global_memory" | "async_copy" | "texture":
            return _memory_cost(parts, global_latency)._replace(global_bytes=_warp_bytes(parts))
        case "local_memory":
            return _memory_cost(parts, timings.l1)
        case "shared_memory" | "ldmatrix":
            return _memory_cost(parts, timings.shared)
        case "constant_memory":
            return Cost(unit, 1, facts.CONSTANT_LOAD_CYCLES)
        case "fp64":
            return Cost(unit, timings.fp64_pipe, facts.SLOW_FP64_CYCLES)
        case "sfu":
            return Cost(unit, facts.PIPE_CYCLES[unit], facts.SFU_CYCLES)
        case "fp32":
            busy = timings.fp32_pipe * (2 if parts.opcode.endswith("2") else 1)
        case "imad" if {"WIDE", "HI"} & set(parts.modifiers):
            busy = facts.WIDE_IMAD_PIPE_CYCLES
        case _:
            busy = facts.PIPE_CYCLES.get(unit, 1)
    return Cost(unit, busy, facts.OTHER_RESULT_CYCLES)


def _warp_bytes(parts: Parts) -> int:
    if parts.opcode in ("LDSM", "STSM"):  # one, two or four matrices, each a word a lane
        return WARP_SIZE * 4 * next((int(m) for m in parts.modifiers if m in ("2", "4")), 1)
    return WARP_SIZE * bytes_per_lane(parts.modifiers)


def _memory_cost(parts: Parts, latency: float) -> Cost:
    moving = _warp_bytes(parts) / facts.MEMORY_BYTES_PER_CYCLE
    return Cost(
        "memory", SCHEDULERS_PER_SM * max(facts.CYCLES_PER_MEMORY_INSTRUCTION, moving), latency
    )


def _mma_cost(parts: Parts, timings: facts.Timings) -> Cost | None:
    shape = next(filter(None, map(_MMA_SHAPE.fullmatch, parts.modifiers)), None)
    if shape is None or parts.opcode[0] not in _MMA_WEIGHT:
        return None
    m, n, k = map(int, shape.groups())
    work = min(m, 16) * n * k * _MMA_WEIGHT[parts.opcode[0]]  # four warps share a wgmma's 64 rows
    if "TF32" in parts.modifiers:
        work *= 2
    busy = work * SCHEDULERS_PER_SM / timings.tensor_fmas
    return Cost("tensor", busy, busy + facts.OTHER_RESULT_CYCLES)
