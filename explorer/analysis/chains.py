"""The chains of results that bound how quickly a loop can go round, at nominal latencies."""

from typing import NamedTuple

from explorer.analysis.dependencies import is_carried, producers, run_order
from explorer.analysis.loops import Loop, nest_of
from explorer.analysis.memo import per_kernel
from explorer.arch.latencies import result_cycles
from explorer.model.image import BaseCode


class Chain(NamedTuple):
    cycles: int
    rows: tuple[int, ...]


class LoopChains(NamedTuple):
    critical: Chain  # the longest within one trip, in which each inner loop also makes one
    carried: Chain  # the longest that feeds itself in the next trip


_NO_CHAIN = Chain(0, ())


@per_kernel
def chains_of(kernel: BaseCode) -> dict[Loop, LoopChains]:
    nest = nest_of(kernel)
    if not nest.loops:
        return {}
    edges = producers(kernel)
    by_opcode = {opcode: result_cycles(opcode, kernel.target) for opcode in set(kernel.opcodes)}
    cycles = [by_opcode[opcode] for opcode in kernel.opcodes]
    feeders: list[set[int]] = [set() for _ in cycles]
    closing: dict[Loop | None, dict[int, set[int]]] = {}  # by loop and source: the rows fed
    columns = (edges.source, edges.target, is_carried(kernel, edges))
    for source, target, carried in zip(*(each.tolist() for each in columns), strict=True):
        if not carried:
            feeders[target].add(source)
            continue
        loop = nest.loop_of[target]
        while loop and not nest.holds(loop, source):
            loop = loop.parent
        closing.setdefault(loop, {}).setdefault(source, set()).add(target)
    place = run_order(kernel).tolist()
    chains = {}
    for loop in nest.loops:
        rows = sorted(loop.rows(), key=place.__getitem__)
        carried = _longest_cycle(rows, feeders, cycles, closing.get(loop, {}))
        chains[loop] = LoopChains(_longest_path(rows, feeders, cycles), carried)
    return chains


def _longest_path(rows: list[int], feeders: list[set[int]], cycles: list[int]) -> Chain:
    """`rows` come with each after its feeders."""
    ready: dict[int, int] = {}
    came_from: dict[int, int] = {}
    for row in rows:
        start = 0
        for feeder in feeders[row]:
            if ready.get(feeder, 0) > start:
                start, came_from[row] = ready[feeder], feeder
        ready[row] = start + cycles[row]
    # What feeds nothing here may be a store or a branch, which nothing in this trip waits for.
    path = [max(rows, key=lambda row: ready[row] - cycles[row])]
    total = ready[path[0]] - cycles[path[0]]
    while path[-1] in came_from:
        path.append(came_from[path[-1]])
    return Chain(total, tuple(reversed(path))) if total else _NO_CHAIN


def _longest_cycle(
    rows: list[int], feeders: list[set[int]], cycles: list[int], closing: dict[int, set[int]]
) -> Chain:
    """`closing` has the edges into the next trip. A start is followed only where it can close."""
    starts = {row: 1 << bit for bit, row in enumerate({r for fed in closing.values() for r in fed})}
    can_close = dict.fromkeys(rows, 0)
    for row in reversed(rows):
        for start in closing.get(row, ()):
            can_close[row] |= starts[start]
        for feeder in feeders[row] if can_close[row] else ():
            if feeder in can_close:
                can_close[feeder] |= can_close[row]
    ready: dict[int, dict[int, tuple[int, int]]] = {}  # by row and start: cycles, and the feeder
    best = (0, -1, -1)
    for row in filter(can_close.__getitem__, rows):
        mine = {row: (cycles[row], -1)} if starts.get(row, 0) & can_close[row] else {}
        for feeder in feeders[row]:
            for start, (length, _) in ready.get(feeder, {}).items():
                longer = length + cycles[row]
                if starts[start] & can_close[row] and longer > mine.get(start, (0,))[0]:
                    mine[start] = longer, feeder
        ready[row] = mine
        for start in closing.get(row, set()) & mine.keys():
            best = max(best, (mine[start][0], row, start))
    total, row, start = best
    path = []
    while row >= 0:
        path.append(row)
        row = ready[row][start][1]
    return Chain(total, tuple(reversed(path)))
