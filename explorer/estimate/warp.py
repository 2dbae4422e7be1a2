"""The cycles that one warp needs when it has the SM to itself: its stalls and scoreboard waits."""

import functools
from collections.abc import Mapping, Sequence

from explorer.arch.timings import DRAIN_CYCLES, LEAST_CYCLES_AFTER_YIELD, OPERAND_READ_CYCLES
from explorer.estimate.costs import Cost
from explorer.estimate.trace import Run
from explorer.sass.control import Control
from explorer.sass.syntax import Parts

# After the eight values of a barrier field come two things that are awaited without one.
_ASYNC_COPIES, _WARPGROUP_MMA = 8, 9
_NOTHING_PENDING = (0.0,) * 10

_Pending = tuple[float, ...]  # the cycles until each counter clears


def issue_gap(control: Control) -> int:
    """The cycles from this instruction's issue until the warp can issue again."""
    if control.stall == 0:
        return DRAIN_CYCLES
    return max(control.stall, LEAST_CYCLES_AFTER_YIELD if control.yields else 1)


def warp_cycles(
    runs: Sequence[Run],
    controls: Mapping[int, Control],
    parts: Mapping[int, Parts],
    costs: Mapping[int, Cost],
) -> float:
    """The mappings are by row, and cover the rows of `runs`."""

    @functools.cache  # a loop soon repeats its state, and then costs one look-up a trip
    def through(run: Run, pending: _Pending) -> tuple[float, _Pending]:
        now, clear_at = 0.0, list(pending)
        for row in run.rows:
            control = controls[row]
            for counter in control.waits + _awaited_by_operand(parts[row]):
                now = max(now, clear_at[counter])
            _set_counters(clear_at, now, control, parts[row].opcode, costs[row])
            now += issue_gap(control)
        return now, tuple(max(cycle - now, 0.0) for cycle in clear_at)

    total = 0.0
    pending: _Pending = _NOTHING_PENDING
    for run in runs:
        cycles, pending = through(run, pending)
        total += cycles
    return total


def _awaited_by_operand(parts: Parts) -> list[int]:
    """`DEPBAR.LE SB0, 0x0` waits for everything. With a higher count, the wait is taken as over."""
    if parts.operands[1:2] != ("0x0",):
        return []
    if parts.opcode == "DEPBAR":
        return [int(parts.operands[0].removeprefix("SB"))]
    return [_WARPGROUP_MMA] if parts.opcode == "WARPGROUP" else []


def _set_counters(
    clear_at: list[float], now: float, control: Control, opcode: str, cost: Cost
) -> None:
    done = now + cost.latency
    if opcode == "LDGSTS":
        clear_at[_ASYNC_COPIES] = done
    elif opcode == "LDGDEPBAR":
        done = max(now, clear_at[_ASYNC_COPIES])
    elif opcode.endswith("GMMA"):
        clear_at[_WARPGROUP_MMA] = max(done, clear_at[_WARPGROUP_MMA] + cost.busy)
    for board, cycle in (
        (control.write_barrier, done),
        (control.read_barrier, now + OPERAND_READ_CYCLES),
    ):
        if board is not None:
            clear_at[board] = max(clear_at[board], cycle)
