"""The chains of results that bound how quickly a loop can go round, at nominal latencies."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from explorer.analysis.dependencies import is_carried, producers, run_order
from explorer.analysis.loops import Loop, nest_of
from explorer.analysis.memo import per_kernel
from explorer.analysis.reaching import distinct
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
    in_a_loop = np.array([loop is not None for loop in nest.loop_of])
    pairs = (edges.target * len(kernel) + edges.source)[
        in_a_loop[edges.source] & in_a_loop[edges.target]
    ]
    targets, sources = np.divmod(distinct(pairs), len(kernel))
    is_back = is_carried(kernel, sources, targets)
    bounds = np.searchsorted(targets[~is_back], np.arange(len(kernel) + 1)).tolist()
    forward = sources[~is_back].tolist()
    feeders = [forward[first:end] for first, end in pairwise(bounds)]
    closing: dict[Loop | None, dict[int, set[int]]] = {}  # by loop and source: the rows fed
    for source, target in zip(sources[is_back].tolist(), targets[is_back].tolist(), strict=True):
        loop = nest.loop_of[target]
        while loop and not nest.holds(loop, source):
            loop = loop.parent
        closing.setdefault(loop, {}).setdefault(source, set()).add(target)
    place = run_order(kernel).tolist()
    chains, scratch = {}, [0] * len(kernel)
    for loop in nest.loops:
        rows = sorted(loop.rows(), key=place.__getitem__)
        carried = _longest_cycle(rows, feeders, cycles, closing.get(loop, {}))
        chains[loop] = LoopChains(_longest_path(rows, feeders, cycles, scratch), carried)
    return chains


def _longest_path(
    rows: list[int], feeders: list[list[int]], cycles: list[int], ready: list[int]
) -> Chain:
    """`rows` come with each after its feeders. `ready` is scratch, all zeros before and after."""
    ready_at, starts = ready.__getitem__, []
    for row in rows:
        starts.append(start := max(map(ready_at, feeders[row])) if feeders[row] else 0)
        ready[row] = start + cycles[row]
    # It ends where its last instruction issues: that may be a store, which nothing waits for.
    total = max(starts)
    path = [rows[starts.index(total)]]
    while ready[path[-1]] > cycles[path[-1]]:
        path.append(max(feeders[path[-1]], key=ready_at))
    for row in rows:
        ready[row] = 0
    return Chain(total, tuple(reversed(path))) if total else _NO_CHAIN


def _longest_cycle(
    rows: list[int], feeders: list[list[int]], cycles: list[int], closing: dict[int, set[int]]
) -> Chain:
    """`closing` has the edges into the next trip. A start is followed only where it can close."""
    starts = {row: 1 << bit for bit, row in enumerate({r for fed in closing.values() for r in fed})}
    can_close = dict.fromkeys(rows, 0)
    for row in reversed(rows):
        for start in closing.get(row, ()):
            can_close[row] |= starts[start]
        if closable := can_close[row]:
            for feeder in can_close.keys() & feeders[row]:
                can_close[feeder] |= closable
    ready: dict[int, dict[int, tuple[int, int]]] = {}  # by row and start: cycles, and the feeder
    best = (0, -1, -1)
    for row in filter(can_close.__getitem__, rows):
        mine = {row: (cycles[row], -1)} if starts.get(row, 0) & can_close[row] else {}
        for feeder in filter(ready.get, feeders[row]):
            for start, (length, _) in ready[feeder].items():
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
