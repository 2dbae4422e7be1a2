"""Which earlier rows are still in force where a block starts, along any path.

A "channel" holds a set of rows, such as the writers of one register. A block may empty it, and add
rows of its own. Each set is an integer's bits, one for each row that its channel can ever hold, so
that a join is one pass of `or` over the channels.
"""

import bisect
import operator
from collections.abc import Iterable
from typing import NamedTuple

from explorer.analysis.flow import Flow
from explorer.arch.registers import members

# Thousands of conditional writes of one register would give millions of edges.
MOST_SOURCES = 256


class Change(NamedTuple):
    """What a block does to the channels."""

    emptied: Iterable[int]
    added: dict[int, list[int]]  # by channel: its rows that are in force at its end


class Reaching:
    def __init__(self, flow: Flow, changes: dict[int, Change]) -> None:
        """`changes` has every block that can be reached."""
        self._rows: dict[int, list[int]] = {}
        added: dict[int, list[tuple[int, int]]] = {block: [] for block in changes}
        for block in sorted(changes):
            for channel, rows in changes[block].added.items():
                known = self._rows.setdefault(channel, [])
                added[block].append((channel, (1 << len(rows)) - 1 << len(known)))
                known += rows
        self._place = place = {channel: at for at, channel in enumerate(self._rows)}
        self._at_start = _settled(
            flow,
            len(place),
            {
                block: [place[c] for c in each.emptied if c in place]
                for block, each in changes.items()
            },
            {block: [(place[c], bits) for c, bits in each] for block, each in added.items()},
        )

    def at_start(self, block: int, channel: int, near: int) -> tuple[list[int], bool]:
        """The rows, and whether that is all: if too many, those next before `near` are given."""
        if channel not in self._place:
            return [], True
        rows, bits = self._rows[channel], self._at_start[block][self._place[channel]]
        if not bits & bits - 1:
            return [rows[bits.bit_length() - 1]] if bits else [], True
        whole = bits.bit_count() <= MOST_SOURCES
        first = 0 if whole else max(bisect.bisect(rows, near) - MOST_SOURCES, 0)
        kept = bits if whole else bits >> first & (1 << MOST_SOURCES) - 1
        return [rows[first + at] for at in members(kept)], whole


def _settled(
    flow: Flow,
    channels: int,
    emptied: dict[int, list[int]],
    added: dict[int, list[tuple[int, int]]],
) -> dict[int, list[int]]:
    order, nothing = flow.order, [0] * channels
    at_start: dict[int, list[int]] = {}
    at_end: dict[int, list[int]] = {}
    stale = set(order)
    while stale:
        for block in order:
            if block not in stale:
                continue
            stale.remove(block)
            state, *others = [
                at_end[p] for p in flow.blocks[block].predecessors if p in at_end
            ] or [nothing]
            for other in others:
                state = list(map(operator.or_, state, other))
            at_start[block], state = state, state.copy()
            for channel in emptied[block]:
                state[channel] = 0
            for channel, bits in added[block]:
                state[channel] |= bits
            if at_end.get(block) != state:
                at_end[block] = state
                stale.update(flow.blocks[block].successors)
    return at_start
