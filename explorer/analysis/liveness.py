"""Which registers hold a value that may still be read. Sets of registers are integers' bits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.analysis.flow import Block, Flow, flow_of
from explorer.analysis.memo import per_kernel
from explorer.arch.registers import FIRST_OF, NAMES, STACK_POINTER, VECTOR_BITS, members
from explorer.model.image import BaseCode
from explorer.sass.effects import Effects

_EVERYTHING = (1 << len(NAMES)) - 1
_ALWAYS_LIVE = 1 << STACK_POINTER
# What a function in another section is taken to do, from the calls that ptxas writes.
_ARGUMENTS = 2**16 - 2**4  # R4 to R15
_RETURN_ADDRESS = 2**22 - 2**20
_SCRATCH = 2**16 - 1 - _ALWAYS_LIVE | _RETURN_ADDRESS | 127 << FIRST_OF["P"]


@dataclass(frozen=True)
class Liveness:
    effects: list[Effects]  # by row; a call has those of what it calls too
    pressure: NDArray[np.int64]  # by row: the vector registers that it reads, writes or must keep


@per_kernel
def liveness_of(kernel: BaseCode) -> Liveness:
    return _Solver(kernel, flow_of(kernel)).solve()


class _Need(NamedTuple):
    """What is live where a block starts."""

    surely: int
    # What the block may overwrite, and something later reads. Where some path has not written it
    # yet, the program cannot be counting on an old value, so it is not live there.
    if_written: int


class _Solver:
    def __init__(self, kernel: BaseCode, flow: Flow) -> None:
        self._flow = flow
        self._effects = list(kernel.effects)
        self._returns = {block.last for block in flow.blocks if kernel.opcodes[block.last] == "RET"}
        self._calls_in: dict[int | None, list[int]] = {}
        for row in flow.calls:
            self._calls_in.setdefault(flow.function_at(row), []).append(row)
        # By row: what it does not surely overwrite. A guarded write may leave the old value.
        self._survives = [
            ~it.write_bits if it.known and not it.guard else -1 for it in self._effects
        ]
        self._transfers: dict[int, tuple[int, int, int]] = {}  # by block
        self._written_by: dict[int, int] = {}  # the end of a block
        self._live_after = [0] * len(kernel)
        self._pressure = [1] * len(kernel)

    def solve(self) -> Liveness:
        order = self._callees_first()
        summaries: dict[int | None, tuple[int, int, int]] = {}
        for function in order:
            for row in self._calls_in.get(function, ()):
                self._apply_call(row, summaries.get(self._flow.calls[row]))
            summaries[function] = self._summary(function)
        needed_after: dict[int | None, int] = {}
        for function in reversed(order):
            self._record(function, needed_after.get(function, 0))
            for row in self._calls_in.get(function, ()):
                callee = self._flow.calls[row]
                needed_after[callee] = needed_after.get(callee, 0) | self._live_after[row]
        return Liveness(self._effects, np.array(self._pressure, np.int64))

    def _callees_first(self) -> list[int]:
        """A recursive call meets a function that is not done, and counts as an external one."""
        order: list[int] = []
        seen: set[int | None] = {None}
        path = [(-1, iter(range(len(self._flow.functions))))]
        while path:
            fresh = next((each for each in path[-1][1] if each not in seen), None)
            if fresh is None:
                order.append(path.pop()[0])
            else:
                seen.add(fresh)
                callees = [self._flow.calls[row] for row in self._calls_in.get(fresh, ())]
                path.append((fresh, (each for each in callees if each is not None)))
        return order[:-1]

    def _apply_call(self, row: int, callee: tuple[int, int, int] | None) -> None:
        if callee is None:
            prepared = 0
            for each in self._effects[self._flow.blocks[self._flow.block_of[row]].first : row]:
                prepared |= each.write_bits
            needs = prepared & (_ARGUMENTS | _RETURN_ADDRESS) | _ALWAYS_LIVE
            callee = (needs, _EVERYTHING & ~_SCRATCH, _SCRATCH)
        needs, survives, writes = callee
        self._survives[row] = -1 if self._effects[row].guard else survives
        reads = self._effects[row].read_bits | needs
        self._effects[row] = self._effects[row]._replace(
            reads=tuple(members(reads)),
            writes=tuple(members(writes)),
            read_bits=reads,
            write_bits=writes,
        )

    def _summary(self, function: int) -> tuple[int, int, int]:
        """What a call of it reads, what may survive the call, and what it may write."""
        blocks, writes = self._flow.functions[function].blocks, 0
        for number in blocks:
            self._transfers[number] = self._transfer(self._flow.blocks[number])
            writes |= self._transfers[number][2]
        if function == 0:
            self._find_what_is_written()
            return 0, _EVERYTHING, 0
        entries = (self._at_starts(function, end)[blocks[0]] for end in (0, _EVERYTHING))
        needs, survives = (each.surely | each.if_written for each in entries)
        return needs, survives, writes & ~_ALWAYS_LIVE  # it restores the stack pointer

    def _record(self, function: int, at_return: int) -> None:
        at_starts = self._at_starts(function, at_return)
        for number in self._flow.functions[function].blocks:
            block = self._flow.blocks[number]
            live = self._at_end(number, at_starts, at_return)
            for row in reversed(block.rows):
                each = self._effects[row]
                self._live_after[row] = live
                used = live | each.read_bits | _ALWAYS_LIVE
                # What a callee writes is counted in the callee.
                held = used if row in self._flow.calls else used | each.write_bits
                self._pressure[row] = (held & VECTOR_BITS).bit_count()
                live = live & self._survives[row] | each.read_bits

    def _at_starts(self, function: int, at_return: int) -> dict[int, _Need]:
        order = self._flow.functions[function].blocks[::-1]
        at_starts = dict.fromkeys(order, _Need(0, 0))
        changed = True
        while changed:
            changed = False
            for number in order:
                needs, passes, writes = self._transfers[number]
                after = passes & self._at_end(number, at_starts, at_return)
                need = _Need(needs | after & ~writes, after)
                if need != at_starts[number]:
                    at_starts[number], changed = need, True
        return at_starts

    def _at_end(self, number: int, at_starts: dict[int, _Need], at_return: int) -> int:
        block, has_a_value = self._flow.blocks[number], self._written_by.get(number, _EVERYTHING)
        live = at_return if block.last in self._returns else 0
        for successor in block.successors:
            surely, if_written = at_starts.get(successor, (0, 0))
            live |= surely | if_written & has_a_value
        return live

    def _find_what_is_written(self) -> None:
        """On every path to the end of each block of the kernel's own code."""
        order, changed = self._flow.functions[0].blocks, True
        while changed:
            changed = False
            for number in order:
                before = 0 if number == order[0] else _EVERYTHING
                for predecessor in self._flow.blocks[number].predecessors:
                    before &= self._written_by.get(predecessor, _EVERYTHING)
                written = before | self._transfers[number][2]
                if written != self._written_by.get(number):
                    self._written_by[number], changed = written, True

    def _transfer(self, block: Block) -> tuple[int, int, int]:
        """What a block needs, what it lets pass, and what it may write."""
        needs, passes, writes = 0, _EVERYTHING, 0
        for row in block.rows:
            each = self._effects[row]
            needs |= each.read_bits & passes
            passes &= self._survives[row]
            writes |= each.write_bits
        return needs, passes, writes
