"""Which earlier rows reach a row, along any path. Every kind of dependency is this question.

A "channel", such as a register, holds a set of rows. At each row, in this order, the channel may be
asked what it holds, be emptied, and gain that row. Such an event is the key `channel * rows + row`.

Within a block the answers are ranges of sorted keys, found with numpy. Between blocks a channel's
set is an integer's bits, so that a join is one pass of `or` over the channels.
"""

import heapq
import operator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from explorer.analysis.flow import Flow

Numbers: TypeAlias = NDArray[np.int64]

# Thousands of conditional writes of one register would give millions of answers.
MOST_SOURCES = 256


class Links(NamedTuple):
    """Columns, with a row for each source that reaches a question."""

    source: Numbers
    target: Numbers
    channel: Numbers
    crowded: Numbers  # the rows that were given only their nearest MOST_SOURCES


def links(flow: Flow, gains: Numbers, empties: Numbers, asks: Numbers) -> Links:
    """Each array has sorted keys, once each, of rows that can be reached."""
    count = len(flow.block_of)
    block_of = np.array(flow.block_of, np.int64)
    firsts, ends = np.array([(each.first, each.last + 1) for each in flow.blocks], np.int64).T

    def held_before(keys: Numbers, block_starts: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """The range of `gains` since the block's start or the last emptying; and that key."""
        emptied = np.concatenate(([-1], empties))[np.searchsorted(empties, keys)]
        since = np.maximum(emptied, block_starts)
        return np.searchsorted(gains, since), np.searchsorted(gains, keys), emptied

    # Within blocks.
    channel, row = np.divmod(asks, count)
    block_start = channel * count + firsts[block_of[row]]
    low, high, emptied = held_before(asks, block_start)
    crowded = [row[high - low > MOST_SOURCES]]
    low = np.maximum(low, high - MOST_SOURCES)
    sources = [(gains % count)[_ranges(low, high)]]
    targets, about = [row.repeat(high - low)], [channel.repeat(high - low)]

    # What each block leaves in each channel that it touches.
    events = np.concatenate((gains, empties))
    touched = distinct(events // count * len(firsts) + block_of[events % count])
    its_channel, its_block = np.divmod(touched, len(firsts))
    its_start = its_channel * count + firsts[its_block]
    low, high, last_emptied = held_before(its_channel * count + ends[its_block], its_start)
    lasting = gains[_ranges(low, high)]
    first_of_channel = np.searchsorted(
        lasting, np.arange(int(events.max(initial=0)) // count + 2) * count
    )
    first_bit = np.cumsum(high - low) - (high - low) - first_of_channel[its_channel]
    channels = distinct(its_channel)
    columns = (
        its_block,
        np.searchsorted(channels, its_channel),
        last_emptied >= its_start,
        first_bit,
        high - low,
    )
    at_start = _settled(
        flow, len(channels), list(zip(*(each.tolist() for each in columns), strict=True))
    )

    # The questions that reach back past their block's start.
    is_open = (emptied < block_start) & np.isin(channel, channels)
    channel, row = channel[is_open], row[is_open]
    answers: dict[tuple[int, int], int] = {}  # numbered, as many questions share one
    answer_of = [
        answers.setdefault((first, at_start[block][place]), len(answers))
        for block, place, first in zip(
            block_of[row].tolist(),
            np.searchsorted(channels, channel).tolist(),
            first_of_channel[channel].tolist(),
            strict=True,
        )
    ]
    chosen, bounds = _unpacked(list(answers))
    found, number = (lasting % count)[chosen], np.array(answer_of, np.int64)
    low, high = bounds[number], bounds[number + 1]
    for at in np.flatnonzero(high - low > MOST_SOURCES).tolist():
        before = np.searchsorted(found[low[at] : high[at]], row[at])
        low[at] += max(before - MOST_SOURCES, 0)
        high[at] = low[at] + MOST_SOURCES
        crowded.append(row[at : at + 1])
    sources.append(found[_ranges(low, high)])
    targets.append(row.repeat(high - low))
    about.append(channel.repeat(high - low))

    return Links(*(np.concatenate(parts) for parts in (sources, targets, about, crowded)))


def distinct(keys: Numbers) -> Numbers:
    """Sorted. Several times quicker than np.unique, which hashes first."""
    keys = np.sort(keys)
    return keys[np.concatenate(([True], keys[1:] != keys[:-1]))[: len(keys)]]


def _ranges(low: Numbers, high: Numbers) -> Numbers:
    """All the ranges, one after another."""
    sizes = high - low
    return np.asarray(np.arange(sizes.sum()) + (high - np.cumsum(sizes)).repeat(sizes))


def _unpacked(sets: list[tuple[int, int]]) -> tuple[Numbers, Numbers]:
    """The members of sets, each given as a base and bits; and where each set's members start."""
    bases, pieces = [], []
    for base, bits in sets:
        unused = max((bits & -bits).bit_length() - 1, 0)
        bases.append(base + unused)
        bits >>= unused
        pieces.append(bits.to_bytes((bits.bit_length() + 7) // 8, "little"))
    starts = 8 * np.cumsum([0, *map(len, pieces)])
    every = np.unpackbits(np.frombuffer(b"".join(pieces), np.uint8), bitorder="little")
    places = np.flatnonzero(every.view(bool))
    bounds = np.searchsorted(places, starts)
    return places + (np.array(bases, np.int64) - starts[:-1]).repeat(np.diff(bounds)), bounds


def _settled(
    flow: Flow, channels: int, changes: list[tuple[int, int, bool, int, int]]
) -> dict[int, list[int]]:
    """Each block's state at its start.

    A change is a block, a channel, whether it is emptied, and the first and the count of its bits.
    """
    order, nothing = flow.order, [0] * channels
    replaced: dict[int, list[tuple[int, int]]] = {block: [] for block in order}
    extended: dict[int, list[tuple[int, int]]] = {block: [] for block in order}
    for block, channel, is_emptied, first_bit, bits in changes:
        (replaced if is_emptied else extended)[block].append(
            (channel, (1 << bits) - 1 << first_bit)
        )
    at_start: dict[int, list[int]] = {}
    at_end: dict[int, list[int]] = {}
    # The earliest stale block is always next, so a loop settles before what follows it is begun.
    place = {block: at for at, block in enumerate(order)}
    queue, stale = list(range(len(order))), set(order)
    while queue:
        stale.remove(block := order[heapq.heappop(queue)])
        arriving = [at_end[each] for each in flow.blocks[block].predecessors if each in at_end]
        state, *others = arriving or [nothing]
        for other in others:
            state = state if other is state else list(map(operator.or_, state, other))
        at_start[block] = state
        if replaced[block] or extended[block]:
            state = state.copy()
            for channel, bits in replaced[block]:
                state[channel] = bits
            for channel, bits in extended[block]:
                state[channel] |= bits
        if at_end.get(block) != state:
            at_end[block] = state
            for successor in flow.blocks[block].successors:
                if successor not in stale:
                    stale.add(successor)
                    heapq.heappush(queue, place[successor])
    return at_start
