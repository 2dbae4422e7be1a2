"""What must happen before what, across blocks and around loops.

An edge that a chain of others implies is left out: a write depends on the last write and on the
reads since, and not on earlier ones. Edges stay within a function; a call stands for its callee.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from explorer.analysis.flow import Flow, flow_of
from explorer.analysis.liveness import liveness_of
from explorer.analysis.memo import per_kernel
from explorer.analysis.reaching import MOST_SOURCES, Change, Reaching
from explorer.arch.memory import SPACES, memory_effects
from explorer.arch.registers import NAMES
from explorer.model.code import Code
from explorer.model.image import BaseCode
from explorer.sass.control import NO_BARRIER, SCOREBOARDS, Packed, column

# What an edge is about: a register, then the memory spaces, then the scoreboards.
FIRST_SPACE = len(NAMES)
FIRST_SCOREBOARD = FIRST_SPACE + len(SPACES)
RESOURCES = (*NAMES, *SPACES, *(f"SB{board}" for board in range(SCOREBOARDS)))

# Each resource has two channels: what may have made its value, and what touched it since a write.
_ACCESSES = FIRST_SCOREBOARD
_COUNTED_WAIT = re.compile(r"DEPBAR\.LE SB([0-5]), (0x\w+)")


class Kind(IntEnum):
    RAW = 0
    WAR = 1
    WAW = 2
    MEMORY = 3
    SCOREBOARD = 4


@dataclass(frozen=True)
class Edges:
    """Columns, sorted by `target`. Both ends are rows."""

    source: NDArray[np.int64]
    target: NDArray[np.int64]
    kind: NDArray[np.int64]
    resource: NDArray[np.int64]
    crowded: frozenset[int]  # rows that have only their nearest MOST_SOURCES for some resource

    def where(self, chosen: NDArray[np.bool_]) -> "Edges":
        columns = (self.source, self.target, self.kind, self.resource)
        source, target, kind, resource = (each[chosen] for each in columns)
        return Edges(source, target, kind, resource, self.crowded)

    def into(self, row: int) -> list[tuple[int, int]]:
        """The source and resource of each edge that ends at a row."""
        first, end = np.searchsorted(self.target, (row, row + 1))
        return self._pairs[first:end]

    @cached_property
    def _pairs(self) -> list[tuple[int, int]]:
        return list(zip(self.source.tolist(), self.resource.tolist(), strict=True))


class _Collector:
    """Edges within a block are known at once; questions about earlier blocks wait until the end."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.triples: list[int] = []  # source, target and channel, in a row
        self.questions: list[tuple[int, int]] = []  # row and channel
        self.changes: dict[int, Change] = {}
        self.crowded: set[int] = set()

    def finish(self) -> NDArray[np.int64]:
        """The sources, targets and channels, as three rows."""
        reaching, triples = Reaching(self.flow, self.changes), self.triples
        for row, channel in self.questions:
            sources, whole = reaching.at_start(self.flow.block_of[row], channel, row)
            for source in sources:
                triples += (source, row, channel)
            if not whole:
                self.crowded.add(row)
        table = np.array(triples, np.int64).reshape(-1, 3)
        return table[np.argsort(table[:, 1], kind="stable")].T.copy()


@per_kernel
def data_edges(kernel: BaseCode) -> Edges:
    """Through registers and memory. No patch of control codes changes these."""
    flow, effects = flow_of(kernel), liveness_of(kernel).effects
    spaces = {
        opcode: [tuple(FIRST_SPACE + at for at in each) for each in memory_effects(opcode)]
        for opcode in set(kernel.opcodes)
    }
    collector, written = _Collector(flow), [0] * len(effects)
    triples, questions = collector.triples, collector.questions
    for number in flow.order:
        held: dict[int, list[int]] = {}
        emptied: set[int] = set()
        for row in flow.blocks[number].rows:
            reads, writes, _, written[row], guard, _, known = effects[row]
            loads, stores = spaces[kernel.opcodes[row]]
            is_sure = known and not guard and row not in flow.calls
            for channel in (*reads, *loads, *[_ACCESSES + each for each in (*writes, *stores)]):
                for source in held.get(channel, ()):
                    triples += (source, row, channel)
                if channel not in emptied:
                    questions.append((row, channel))
            for resource in (*reads, *loads):
                held.setdefault(_ACCESSES + resource, []).append(row)
            for resource in (*writes, *stores):
                held[_ACCESSES + resource] = [row]
                emptied.add(_ACCESSES + resource)
                if is_sure or resource >= FIRST_SPACE:  # stores are in order among themselves
                    held[resource] = [row]
                    emptied.add(resource)
                elif len(makers := held.setdefault(resource, [])) < MOST_SOURCES:
                    makers.append(row)
                else:
                    makers[:] = (*makers[1:], row)
                    collector.crowded.add(row)
        collector.changes[number] = Change(emptied, held)
    return _classified(collector, written)


def _classified(collector: _Collector, written: list[int]) -> Edges:
    """`written` has each row's registers."""
    source, target, channel = collector.finish()
    resource = channel % _ACCESSES
    overwrites = np.flatnonzero(channel >= _ACCESSES)
    kind = np.full(len(source), Kind.RAW, np.int64)
    pairs = zip(source[overwrites].tolist(), resource[overwrites].tolist(), strict=True)
    kind[overwrites] = Kind.WAR + np.array([written[row] >> at & 1 for row, at in pairs], np.int64)
    kind[resource >= FIRST_SPACE] = Kind.MEMORY
    return Edges(source, target, kind, resource, frozenset(collector.crowded))


@per_kernel
def producers(kernel: BaseCode) -> Edges:
    edges = data_edges(kernel)
    return edges.where(edges.kind == Kind.RAW)


def scoreboard_edges(code: Code) -> Edges:
    """From each instruction that sets a scoreboard to the first on each path that awaits it."""
    flow, controls = flow_of(code.base), code.controls()
    writes, reads = (column(controls, name).tolist() for name in ("write_barrier", "read_barrier"))
    waits, peeks = _waits(controls, code.base.opcodes, code.base.texts)
    collector = _Collector(flow)
    for number in flow.order:
        held: dict[int, list[int]] = {}
        emptied: set[int] = set()
        for row in flow.blocks[number].rows:
            for board in range(SCOREBOARDS) if waits[row] or row in peeks else ():
                if waits[row] >> board & 1 or peeks.get(row) == board:
                    for source in held.get(board, [])[-MOST_SOURCES:]:
                        collector.triples += (source, row, board)
                    if board not in emptied:
                        collector.questions.append((row, board))
                if waits[row] >> board & 1:
                    held.pop(board, None)
                    emptied.add(board)
            if writes[row] != NO_BARRIER or reads[row] != NO_BARRIER:
                for board in {writes[row], reads[row]} - {NO_BARRIER}:
                    held.setdefault(board, []).append(row)
        collector.changes[number] = Change(emptied, held)
    setters, waiters, boards = collector.finish()
    kind = np.full(len(setters), Kind.SCOREBOARD, np.int64)
    return Edges(setters, waiters, kind, FIRST_SCOREBOARD + boards, frozenset(collector.crowded))


def _waits(
    controls: Packed, opcodes: Sequence[str], texts: Sequence[str]
) -> tuple[list[int], dict[int, int]]:
    """Each row's scoreboards that must reach zero; and those that DEPBAR lets stay above it."""
    waits, peeks = column(controls, "wait_mask").tolist(), {}
    for row in (row for row, opcode in enumerate(opcodes) if opcode == "DEPBAR"):
        if found := _COUNTED_WAIT.search(texts[row]):
            if int(found[2], 16):
                peeks[row] = int(found[1])
            else:
                waits[row] |= 1 << int(found[1])
        for listed in re.findall(r"\{([\d,]+)\}", texts[row]):
            waits[row] |= sum(1 << int(board) for board in set(listed.split(",")))
    return waits, peeks


def all_edges(code: Code) -> Edges:
    data, boards = data_edges(code.base), scoreboard_edges(code)
    order = np.argsort(np.concatenate((data.target, boards.target)), kind="stable")
    source, target, kind, resource = (
        np.concatenate((getattr(data, name), getattr(boards, name)))[order]
        for name in ("source", "target", "kind", "resource")
    )
    return Edges(source, target, kind, resource, data.crowded | boards.crowded)


@per_kernel
def run_order(kernel: BaseCode) -> NDArray[np.int64]:
    """Each row's place in an order in which only a loop's back edge goes backwards."""
    flow, places = flow_of(kernel), np.full(len(kernel), -1, np.int64)
    rows = [row for block in flow.order for row in flow.blocks[block].rows]
    places[rows] = np.arange(len(rows))
    return places


def is_carried(kernel: BaseCode, edges: Edges) -> NDArray[np.bool_]:
    """Whether each edge can only be reached by going round a loop."""
    return np.asarray(run_order(kernel)[edges.source] >= run_order(kernel)[edges.target])
