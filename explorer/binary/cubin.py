"""A cubin: its target, its kernels, and what it records about each."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from explorer.arch.targets import RESERVED_SHARED, Target
from explorer.binary.elf import DamageError, Elf, Section, Symbol
from explorer.binary.identify import why_not_a_cubin
from explorer.binary.nvinfo import Attribute, Records
from explorer.errors import ExplorerError

_STO_CUDA_ENTRY = 0x10
_COMPAT_HAS_A_SUFFIX = 9
_SPILL_ANNOTATION = 1
_UNBOUNDED_STACK = 0xFFFFFFFF
_FIRST_TOOLKIT_THAT_MARKS_SPILLS = 128


class Param(NamedTuple):
    offset: int
    size: int


@dataclass(frozen=True)
class Entry:
    """A kernel as its cubin records it. None means that the cubin does not say."""

    name: str
    text: Section
    helpers: tuple[Symbol, ...]  # functions that share the kernel's section
    registers: int | None
    shared: int
    stack: int | None
    barriers: int
    spill_offsets: tuple[int, ...] | None
    params: tuple[Param, ...]
    param_bytes: int
    param_base: int | None  # where constant bank 0 holds the arguments
    max_threads: int | None
    required_block: tuple[int, ...] | None
    jump_tables: dict[int, tuple[int, ...]]  # an indirect branch's offset to its targets
    relocated: dict[int, str]  # an instruction's offset to the symbol that the linker fills in


class Cubin:
    def __init__(self, data: bytes, label: str) -> None:
        """`label` is what errors call it."""
        self.data = data
        self.label = label
        if reason := why_not_a_cubin(data):
            raise ExplorerError(f"{label} {reason}")
        with self.reporting_damage():
            self.elf = Elf(data)
            self.target = self._read_target()
            self.entries = [
                self._read_entry(symbol)
                for functions in self._functions_by_section.values()
                for symbol in functions
                if symbol.other & _STO_CUDA_ENTRY
            ]

    @contextmanager
    def reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except DamageError as damage:
            raise ExplorerError(
                f"{self.label} is truncated or damaged: {damage}. Copy or build it again."
            ) from None

    def _read_target(self) -> Target:
        flags = self.elf.flags
        if self.elf.abi <= 7:
            return Target(flags & 0xFF, "a" if flags & 0x800 else "")
        # CUDA 12 flags the suffix in the header, and CUDA 13 in .nv.compat.
        specific = flags & 0x8 or self._records(".nv.compat").number(_COMPAT_HAS_A_SUFFIX) == 1
        return Target(flags >> 8 & 0xFF, "a" if specific else "")

    def _read_entry(self, symbol: Symbol) -> Entry:
        text = self.elf.section(symbol.section)
        if not self.elf.contents(text) or text.size % (16 if self.target.sm >= 70 else 8):
            raise DamageError(f"{text.name} does not hold a whole number of instructions")
        own = self._records(f".nv.info.{symbol.name}")
        bounds = own.rows(Attribute.MAX_THREADS, "III")
        required = own.rows(Attribute.REQUIRED_THREADS, "III")
        bank = own.rows(Attribute.PARAM_BANK, "4xH2x")
        functions = self._functions_by_section[symbol.section]
        return Entry(
            name=symbol.name,
            text=text,
            helpers=tuple(other for other in functions if other is not symbol),
            registers=self._registers.get(symbol.number, text.info >> 24 or None),
            shared=self._static_shared(symbol),
            stack=self._stack(symbol),
            barriers=own.number(Attribute.BARRIERS) or text.flags >> 20 & 0x1F,
            spill_offsets=_spill_offsets(own),
            params=_params(own),
            param_bytes=own.number(Attribute.PARAM_BYTES) or 0,
            param_base=bank[0][0] if bank else None,
            max_threads=bounds[0][0] * bounds[0][1] * bounds[0][2] if bounds else None,
            required_block=required[0] if required else None,
            jump_tables=_jump_tables(own),
            relocated={each.offset: each.symbol.name for each in self.elf.relocations(text)},
        )

    def _static_shared(self, symbol: Symbol) -> int:
        section = self.elf.by_name.get(f".nv.shared.{symbol.name}")
        size = section.size if section else 0
        includes_reserve = self.target.sm >= 90 and not self.elf.relocatable
        return max(size - RESERVED_SHARED, 0) if includes_reserve else size

    def _stack(self, symbol: Symbol) -> int | None:
        size = self._stack_sizes.get(symbol.number)
        # Before linking only the frame is recorded, which is all of it if nothing is called.
        if size is None and symbol.number not in self._callers:
            size = self._frame_sizes.get(symbol.number)
        return None if size == _UNBOUNDED_STACK else size

    @cached_property
    def _functions_by_section(self) -> dict[int, list[Symbol]]:
        functions: dict[int, list[Symbol]] = {}
        for symbol in self.elf.symbols:
            if symbol.is_function and symbol.section:
                functions.setdefault(symbol.section, []).append(symbol)
        return dict(sorted(functions.items()))

    @cached_property
    def _callers(self) -> set[int]:
        graph = self.elf.contents(self.elf.by_name.get(".nv.callgraph"))
        return {int.from_bytes(graph[at : at + 4], "little") for at in range(0, len(graph), 8)}

    @cached_property
    def _registers(self) -> dict[int, int]:
        return self._by_symbol(Attribute.REGISTERS)

    @cached_property
    def _stack_sizes(self) -> dict[int, int]:
        return self._by_symbol(Attribute.STACK_SIZE)

    @cached_property
    def _frame_sizes(self) -> dict[int, int]:
        return self._by_symbol(Attribute.FRAME_SIZE)

    def _by_symbol(self, attribute: Attribute) -> dict[int, int]:
        return dict(self._records(".nv.info").rows(attribute, "II"))

    def _records(self, section_name: str) -> Records:
        return Records(self.elf.contents(self.elf.by_name.get(section_name)))


def _params(records: Records) -> tuple[Param, ...]:
    small = [(n, at, word >> 18) for n, at, word in records.rows(Attribute.PARAM, "4xHHI")]
    large = records.rows(Attribute.LARGE_PARAM, "4xHHI")
    return tuple(Param(offset, size) for _, offset, size in sorted(small + large))


def _spill_offsets(records: Records) -> tuple[int, ...] | None:
    if (records.number(Attribute.TOOLKIT_VERSION) or 0) < _FIRST_TOOLKIT_THAT_MARKS_SPILLS:
        return None
    words = [word for (word,) in records.rows(Attribute.ANNOTATIONS, "I")]
    if any(kind != _SPILL_ANNOTATION for kind in words[::2]):
        return None  # another kind may have another length, so the rest cannot be trusted
    return tuple(words[1::2])


def _jump_tables(records: Records) -> dict[int, tuple[int, ...]]:
    words = [word for (word,) in records.rows(Attribute.JUMP_TABLES, "I")]
    tables = {}
    at = 0
    while at + 3 <= len(words):
        branch, _, count = words[at : at + 3]
        tables[branch] = tuple(words[at + 3 : at + 3 + count])
        at += 3 + count
    return tables
