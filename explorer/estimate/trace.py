"""The path that one thread takes through a kernel. It stands for every warp's."""

import functools
import struct
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

from explorer.analysis.loops import nest_of
from explorer.arch.targets import WARP_SIZE
from explorer.estimate.integers import Instruction, Thread, UnknownError, decode
from explorer.model.arguments import POINTER_BYTES, Arguments
from explorer.model.image import BaseCode
from explorer.model.launch import Launch
from explorer.sass import syntax
from explorer.sass.control import INSTRUCTION_BYTES

ASSUMED_TRIPS = 8
_MOST_STEPS = 1_000_000  # branches and instructions run; a few seconds' work
_MOST_OF_A_KERNEL = 0.9
_ENDS = ("EXIT", "BPT", "KILL")
_TRANSFERS = ("BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU", "CALL", "RET", *_ENDS)
_LONGEST_SLOW_PATH_CALL = 8  # rows, with the moves that set up its arguments
_ARRAY_SPACING = 1 << 40
_CUT_SHORT = "The time is too low: the trace was cut short in a very long loop"
_GUESSED_TRIPS = f"Loops that end on unknown values are taken to run {ASSUMED_TRIPS} times"


class Run(NamedTuple):
    """Rows executed one after another, up to and including a branch."""

    first: int
    last: int

    @property
    def rows(self) -> range:
        return range(self.first, self.last + 1)


@dataclass(frozen=True)
class Trace:
    runs: tuple[Run, ...]
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]

    @functools.cached_property
    def executed(self) -> Counter[int]:
        """How often each row runs."""
        counts: Counter[int] = Counter()
        for run, times in Counter(self.runs).items():
            counts.update(dict.fromkeys(run.rows, times))
        return counts


def trace(kernel: BaseCode, launch: Launch, arguments: Arguments | None) -> Trace:
    # The driver puts the block's and the grid's sizes at the start of bank 0, or from sm_100 just
    # before the arguments.
    block_at, grid_at = (0x360, 0x370) if kernel.target.sm >= 100 else (0x0, 0xC)
    known = [
        (block_at, struct.pack("<3I", *launch.block)),
        (grid_at, struct.pack("<3I", *launch.grid)),
    ]
    if arguments and (base := kernel.entry.param_base) is not None:
        known.append((base, arguments.packed))
        for position, offset in ((each.position, each.offset) for each in arguments.arrays):
            address = (position + 1) * _ARRAY_SPACING
            known.append((base + offset, address.to_bytes(POINTER_BYTES, "little")))
    path = _trace(kernel, tuple(known), (0, 0, 0), (0, 0, 0), 0)
    if len(path.executed) >= _MOST_OF_A_KERNEL * (len(kernel) - kernel.opcodes.count("NOP")):
        return path
    # The first thread lies on every boundary, and may skip the work that the others do.
    x, y, z = (size // 2 for size in launch.block)
    lane = (x + launch.block[0] * (y + launch.block[1] * z)) % WARP_SIZE
    inner = _trace(kernel, tuple(known), (x, y, z), tuple(n // 2 for n in launch.grid), lane)
    return max(path, inner, key=lambda each: each.executed.total())


@functools.lru_cache(maxsize=8)  # a patch to control codes cannot change the path
def _trace(
    kernel: BaseCode,
    known: tuple[tuple[int, bytes], ...],
    thread: tuple[int, ...],
    block: tuple[int, ...],
    lane: int,
) -> Trace:
    constants = {at: byte for start, data in known for at, byte in enumerate(data, start)}
    special = {"SR_LANEID": lane}
    for axis, thread_index, block_index in zip("XYZ", thread, block, strict=True):
        special |= {f"SR_TID.{axis}": thread_index, f"SR_CTAID.{axis}": block_index}
    path = _Walk(kernel, Thread(constants, special)).finish()
    which = f"Every warp takes the path of thread {thread} of block {block}."
    return replace(path, assumptions=(*path.assumptions, which))


class _Walk:
    def __init__(self, kernel: BaseCode, thread: Thread) -> None:
        self._kernel = kernel
        self._thread = thread
        self._parts = [syntax.parse(text) for text in kernel.texts]
        self._steering = self._instructions_that_steer()
        self._nest = nest_of(kernel)
        self._helpers = {helper.value // INSTRUCTION_BYTES for helper in kernel.entry.helpers}
        self._returns: list[int] = []
        self._trips: Counter[int] = Counter()
        self._guesses: dict[str, set[int]] = {}

    def finish(self) -> Trace:
        runs: list[Run] = []
        run_from = functools.cache(self._run_from)
        row: int | None = 0
        steps = 0
        while row is not None and row < len(self._parts):
            if steps > _MOST_STEPS:
                self._guess(_CUT_SHORT, row)
                break
            run, instructions = run_from(row)
            runs.append(run)
            steps += 1 + len(instructions)
            for instruction in instructions:
                self._thread.run(instruction)
            row = self._after(run.last)
        sentences = {what: _sentence(what, rows) for what, rows in self._guesses.items()}
        grave = tuple(
            sentences.pop(what) for what in (_CUT_SHORT, _GUESSED_TRIPS) if what in sentences
        )
        return Trace(tuple(runs), tuple(sentences.values()), grave)

    def _conditions(self, row: int) -> list[str]:
        guard, _, _, operands = self._parts[row]
        predicates = [each for each in operands if each.lstrip("!U").startswith("P")]
        return [guard, *predicates] if guard else predicates

    def _instructions_that_steer(self) -> dict[int, Instruction]:
        """Those that a branch may depend on. Skipping the others is most of the speed."""
        needed = {
            condition.lstrip("!")
            for row, parts in enumerate(self._parts)
            if parts.opcode in _TRANSFERS
            for condition in self._conditions(row)
        }
        writers: dict[str, dict[int, Instruction]] = defaultdict(dict)
        for row, instruction in enumerate(map(decode, self._parts)):
            for name in instruction.writes():
                writers[name][row] = instruction
        steering: dict[int, Instruction] = {}
        while needed:
            for row, instruction in writers.pop(needed.pop(), {}).items():
                steering[row] = instruction
                needed |= instruction.reads()
        return steering

    def _run_from(self, first: int) -> tuple[Run, list[Instruction]]:
        ends = (r for r in range(first, len(self._parts)) if self._parts[r].opcode in _TRANSFERS)
        run = Run(first, next(ends, len(self._parts) - 1))
        return run, [self._steering[row] for row in run.rows if row in self._steering]

    def _after(self, row: int) -> int | None:
        opcode = self._parts[row].opcode
        targets = self._kernel.jumps.get(row, ())
        if opcode not in _TRANSFERS or not self._is_taken(row, targets[0] if targets else -1):
            return row + 1
        if opcode in _ENDS or targets == (row,):
            return None
        if opcode == "RET":
            return self._returns.pop() if self._returns else None
        if not targets or row + 1 in self._returns:
            self._guess(
                "Calls and jumps that are external, indirect or recursive cost nothing", row
            )
            return row + 1
        if len(targets) > 1:
            self._guess("Jump tables go to their first target", row)
        if opcode == "CALL" and targets[0] in self._helpers:
            self._returns.append(row + 1)
        return targets[0]

    def _is_taken(self, row: int, target: int) -> bool:
        if "DIV" in self._parts[row].modifiers:  # taken only by a warp that has diverged
            return False
        try:
            return all(map(self._thread.read, self._conditions(row)))
        except UnknownError:
            return self._guess_taken(row, target)

    def _guess_taken(self, row: int, target: int) -> bool:
        loop, holds = self._nest.loop_of[row], self._nest.holds
        if loop and holds(loop, target) != holds(loop, row + 1):
            self._guess(_GUESSED_TRIPS, row)
            self._trips[row] += 1
            stays = self._trips[row] % ASSUMED_TRIPS != 0
            return stays == holds(loop, target)
        if (
            0 < target - row <= _LONGEST_SLOW_PATH_CALL
            and "CALL" in self._kernel.opcodes[row:target]
        ):
            self._guess("Slow paths that depend on unknown values are skipped", row)
            return True
        self._guess("Other branches on unknown values are not taken", row)
        return False

    def _guess(self, what: str, row: int) -> None:
        self._guesses.setdefault(what, set()).add(row)


def _sentence(what: str, rows: set[int]) -> str:
    offsets = [f"{row * INSTRUCTION_BYTES:#06x}" for row in sorted(rows)]
    more = f" and {len(offsets) - 4} more" if len(offsets) > 4 else ""
    return f"{what} (at {', '.join(offsets[:4])}{more})."
