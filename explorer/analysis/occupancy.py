"""How many blocks an SM holds at once. The tests hold it equal to NVIDIA's cuda_occupancy.h."""

import math
from dataclasses import dataclass, replace

from explorer.arch.targets import (
    MAX_THREADS_PER_BLOCK,
    REGISTERS_PER_SM,
    RESERVED_SHARED,
    SCHEDULERS_PER_SM,
    SHARED_WITHOUT_OPT_IN,
    WARP_SIZE,
    Target,
    sm_limits,
)
from explorer.errors import ExplorerError, shortened
from explorer.model.image import BaseCode
from explorer.model.launch import Launch

_REGISTERS_PER_ALLOCATION = 256
_MOST_REGISTERS_PER_THREAD = 256
_DEEPEST_BLOCK = 64
_USUAL_BLOCK = (256, 1, 1)


@dataclass(frozen=True)
class Occupancy:
    arch: str
    block: int  # threads
    blocks_per_sm: int
    warps_per_sm: int
    ratio: float
    limiters: tuple[str, ...]
    limits: dict[str, int]  # the blocks that each resource would allow by itself
    needs_opt_in: bool  # to more than 48 KiB of shared memory
    reason: str | None  # why it cannot launch, if it cannot


def occupancy(
    target: Target, *, threads: int, registers: int, shared: int, barriers: int
) -> Occupancy:
    """`shared` is static and dynamic together. The largest shared-memory carve-out is assumed."""
    sm = sm_limits(target)
    warps = math.ceil(threads / WARP_SIZE)
    reserved = RESERVED_SHARED if target.sm >= 80 else 0
    limits = {"warps": sm.warps // warps if threads <= MAX_THREADS_PER_BLOCK else 0}
    if registers:
        limits["registers"] = _warps_that_registers_allow(registers) // warps
    if allocated := _rounded_up(shared + reserved, 128 if target.sm >= 80 else 256):
        limits["shared"] = sm.shared_kib * 1024 // allocated
    if sm.barriers and barriers:
        limits["barriers"] = sm.barriers // barriers
    limits["blocks"] = sm.blocks

    blocks = min(limits.values())
    limiters = tuple(name for name, limit in limits.items() if limit == blocks)
    reasons = {
        "warps": f"a block has at most {MAX_THREADS_PER_BLOCK} threads, not {threads}",
        "registers": f"{registers} registers leave room for only {room} threads, not {threads}"
        if (room := _warps_that_registers_allow(max(registers, 1)) * WARP_SIZE)
        else f"a thread has at most 255 registers, not {registers}",
        "shared": f"a block can have {sm.shared_kib * 1024 - reserved:,} bytes of shared memory, "
        f"not {shared:,}",
        "barriers": f"an SM has {sm.barriers} barriers, not {barriers}",
    }
    return Occupancy(
        arch=str(target),
        block=threads,
        blocks_per_sm=blocks,
        warps_per_sm=blocks * warps,
        ratio=blocks * warps / sm.warps,
        limiters=limiters,
        limits=limits,
        needs_opt_in=shared > SHARED_WITHOUT_OPT_IN,
        reason=None if blocks else reasons[limiters[0]],
    )


def kernel_occupancy(
    kernel: BaseCode, block: tuple[int, int, int], dynamic_shared: int, gpu: Target | None = None
) -> Occupancy:
    entry = kernel.entry
    if entry.registers is None:
        raise ExplorerError(
            f"The cubin does not record the registers of {shortened(kernel.name)}. "
            "Give them to ex.occupancy(arch, registers=..., block=...)."
        )
    result = occupancy(
        gpu or kernel.target,
        threads=math.prod(block),
        registers=entry.registers,
        shared=entry.shared + dynamic_shared,
        barriers=entry.barriers,
    )
    if entry.max_threads is not None and result.block > entry.max_threads:
        reason = f"its launch bounds allow {entry.max_threads} threads, not {result.block}"
    elif entry.required_block and result.block != math.prod(entry.required_block):
        reason = f"it was compiled for blocks of exactly {entry.required_block}"
    elif block[2] > _DEEPEST_BLOCK:
        reason = f"a block's z size is at most {_DEEPEST_BLOCK}, not {block[2]}"
    else:
        return result
    return replace(
        result,
        blocks_per_sm=0,
        warps_per_sm=0,
        ratio=0.0,
        limiters=("launch_bounds",),
        limits=result.limits | {"launch_bounds": 0},
        reason=reason,
    )


def launchable(kernel: BaseCode, launch: Launch, gpu: Target | None = None) -> Occupancy:
    """The launch's occupancy, or an error if a GPU would refuse it."""
    result = kernel_occupancy(kernel, launch.block, kernel.dynamic_shared(launch), gpu)
    if result.reason:
        raise ExplorerError(f"{shortened(kernel.name)} cannot be launched so: {result.reason}.")
    return result


def likely_block(kernel: BaseCode) -> tuple[int, int, int]:
    """A block to assume when no launch is given: what the kernel was compiled for, if it says."""
    if kernel.block:
        return kernel.block
    return (kernel.entry.max_threads, 1, 1) if kernel.entry.max_threads else _USUAL_BLOCK


def _warps_that_registers_allow(registers: int) -> int:
    if registers > _MOST_REGISTERS_PER_THREAD:
        return 0
    per_warp = _rounded_up(registers * WARP_SIZE, _REGISTERS_PER_ALLOCATION)
    # Each scheduler has its own quarter of the register file, and a warp cannot straddle two.
    return REGISTERS_PER_SM // SCHEDULERS_PER_SM // per_warp * SCHEDULERS_PER_SM


def _rounded_up(value: int, step: int) -> int:
    return -(-value // step) * step
