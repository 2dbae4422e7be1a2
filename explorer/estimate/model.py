"""From one warp's cycles to the whole grid's. docs/timing.md explains the method and its limits."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from explorer.analysis.occupancy import launchable
from explorer.arch.devices import Device
from explorer.arch.targets import SCHEDULERS_PER_SM
from explorer.arch.timings import OTHER_RESULT_CYCLES, timings
from explorer.errors import ExplorerError, shortened
from explorer.estimate.costs import Cost, cost_of
from explorer.estimate.trace import trace
from explorer.estimate.warp import warp_cycles
from explorer.model.arguments import pack_arguments
from explorer.model.code import Code
from explorer.model.launch import Launch
from explorer.sass import syntax
from explorer.sass.control import Control

_UNKNOWN_COST = Cost("unknown", 1, OTHER_RESULT_CYCLES)
_ALWAYS_ASSUMED = (
    "Memory accesses are coalesced and free of bank conflicts, and local memory stays in L1.",
    "Reuse flags, register banks, waiting at block barriers and launch overhead are not modelled.",
)


@dataclass(frozen=True)
class Estimate:
    device: Device
    cycles: float
    warp_cycles: float  # of one warp that has the SM to itself
    warp_instructions: int
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]  # reasons to think that the time is far off

    @property
    def time_us(self) -> float:
        return self.cycles / self.device.clock_mhz


def estimate(code: Code, launch: Launch, device: Device) -> Estimate:
    kernel = code.base
    if not kernel.target.runs_on(device.target):
        raise ExplorerError(
            f"{shortened(kernel.name)} is for {kernel.target}, which {device.name} "
            f"({device.arch}) cannot run. Name a matching card, or leave the device out."
        )
    resident_blocks = launchable(kernel, launch, device.target).blocks_per_sm
    arguments = pack_arguments(kernel, launch)
    path = trace(kernel, launch, arguments)
    executed = path.executed
    parts = {row: syntax.parse(kernel.texts[row]) for row in executed}
    chip = timings(device.target)

    def costs_with(global_latency: float) -> dict[int, Cost]:
        return {row: cost_of(parts[row], chip, global_latency) or _UNKNOWN_COST for row in parts}

    # Arrays that together fit in L2 stay there between launches. Others cross from DRAM once.
    requested = sum(cost.global_bytes * executed[row] for row, cost in costs_with(0).items())
    footprint = sum(array.nbytes for array in arguments.allocations.values()) if arguments else 0
    warps = launch.blocks * launch.warps_per_block
    from_dram = min(requested, footprint / warps) if footprint > device.l2_bytes else 0
    costs = costs_with(round(chip.l2 + (chip.dram - chip.l2) * from_dram / max(requested, 1)))

    packed = code.controls()
    controls = {row: Control.unpack(int(packed[row])) for row in executed}
    alone = warp_cycles(path.runs, controls, parts, costs)
    on_sm = _busiest_pipe(executed, costs)
    schedulers = min(launch.blocks, device.sms) * SCHEDULERS_PER_SM
    on_dram = from_dram * schedulers * device.clock_mhz / (device.bandwidth_gbs * 1000)

    def wave(blocks: int) -> float:
        sharing = math.ceil(blocks * launch.warps_per_block / SCHEDULERS_PER_SM)
        return cycles_when_shared(sharing, max(alone - on_sm, 0), (on_sm, on_dram))

    full_waves, tail = divmod(math.ceil(launch.blocks / device.sms), resident_blocks)
    warnings = list(path.warnings)
    if unknown := sorted({parts[row].opcode for row in parts if costs[row] is _UNKNOWN_COST}):
        warnings.append(f"Only the stalls of {', '.join(unknown)} count: the time is too low.")
    if missed := sum(row not in executed for row in code.patch.rows.tolist()):
        warnings.append(f"Patched instructions off the traced path cost nothing ({missed:,} here).")
    if arguments is None:
        warnings.append("Argument values are unknown, so loop counts may be guesses.")
    cycles = full_waves * wave(resident_blocks) + wave(tail)
    assumptions = (*path.assumptions, *_ALWAYS_ASSUMED)
    return Estimate(device, cycles, alone, executed.total(), assumptions, tuple(warnings))


def cycles_when_shared(warps: int, waiting: float, demands: Sequence[float]) -> float:
    """How long `warps` warps take that each wait `waiting` cycles and queue for some resources.

    This is mean-value analysis of a closed queueing network, which adds one warp at a time.
    """
    cycles, queued = 0.0, [0.0] * len(demands)
    for present in range(1, warps + 1):
        visits = [demand * (1 + ahead) for demand, ahead in zip(demands, queued, strict=True)]
        cycles = waiting + sum(visits)
        queued = [present * visit / cycles for visit in visits]
    return cycles


def _busiest_pipe(executed: Counter[int], costs: dict[int, Cost]) -> float:
    busy: dict[str, float] = defaultdict(float, issue=executed.total())
    for row, times in executed.items():
        busy[costs[row].pipe] += costs[row].busy * times
    return max(busy.values())
