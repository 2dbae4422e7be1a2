"""A cubin as loaded, and its kernels before any patch. Whatever is costly is worked out once."""

import contextlib
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
import pycxxfilt

from explorer.arch.targets import FIRST_SM_WITH_128_BIT_CODE
from explorer.binary.cubin import Cubin, Entry
from explorer.binary.elf import DamageError
from explorer.binary.lines import LineTable
from explorer.errors import ExplorerError, shortened
from explorer.model.resources import Resources, resources_of
from explorer.model.source import SourceMap, source_map
from explorer.sass import syntax
from explorer.sass.control import INSTRUCTION_BYTES, Packed, Words, controls_of
from explorer.sass.forms import Form, forms_of
from explorer.sass.nvdisasm import RejectedError, disassemble

# nvdisasm reads about this many instructions in the time that it takes to start.
_READ_AHEAD_INSTRUCTIONS = 20_000


class Image:
    def __init__(self, data: bytes, label: str, folder: Path | None = None) -> None:
        """`folder` is where the file lay, and so where its sources may be."""
        self.cubin = Cubin(data, label)
        self.folder = folder
        self.kernels = [BaseCode(self, entry) for entry in self.cubin.entries]
        self._texts: dict[BaseCode, tuple[str, ...]] = {}

    def texts(self, kernel: "BaseCode") -> tuple[str, ...]:
        if kernel not in self._texts and self._texts:
            # Whoever opens a second kernel is likely to go through them all.
            with contextlib.suppress(RejectedError):  # the fault may be a neighbour's
                self._disassemble([kernel, *self._unread_after(kernel)])
        if kernel not in self._texts:
            self._disassemble([kernel])
        return self._texts[kernel]

    @cached_property
    def line_table(self) -> LineTable:
        return LineTable(self.cubin.elf)

    def _disassemble(self, kernels: list["BaseCode"]) -> None:
        listings = disassemble([kernel.words for kernel in kernels], self.cubin.target)
        self._texts.update(zip(kernels, listings, strict=True))

    def _unread_after(self, kernel: "BaseCode") -> list["BaseCode"]:
        at = self.kernels.index(kernel)
        chosen, room = [], _READ_AHEAD_INSTRUCTIONS
        for other in self.kernels[at + 1 :] + self.kernels[:at]:
            if other not in self._texts and len(other) <= room:
                chosen.append(other)
                room -= len(other)
        return chosen


class BaseCode:
    """One kernel as its compiler left it. Its patches share all that is cached here."""

    def __init__(self, image: Image, entry: Entry) -> None:
        self.image = image
        self.entry = entry
        self.name = entry.name
        self.target = image.cubin.target
        self.decodable = self.target.sm >= FIRST_SM_WITH_128_BIT_CODE

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def demangled(self) -> str:
        # The demangler also reads bare types, and would turn a C kernel named "f" into "float".
        if self.name.startswith("_Z"):
            with contextlib.suppress(ValueError):
                return pycxxfilt.demangle(self.name) or self.name
        return self.name

    @cached_property
    def words(self) -> Words:
        if not self.decodable:
            raise ExplorerError(
                f"{shortened(self.name)} is for {self.target}, whose instructions are encoded "
                "differently. Only its resources can be read; build it for sm_70 or later."
            )
        text = self.entry.text
        halves = np.frombuffer(self.image.cubin.data, "<u8", text.size // 8, text.offset)
        return halves.reshape(-1, 2)

    @cached_property
    def controls(self) -> Packed:
        controls = controls_of(self.words)
        controls.flags.writeable = False
        return controls

    @cached_property
    def resources(self) -> Resources:
        return resources_of(self.entry, self.words if self.decodable else None, self.target)

    @property
    def texts(self) -> tuple[str, ...]:
        return self.image.texts(self)

    @cached_property
    def opcodes(self) -> tuple[str, ...]:
        return tuple(map(syntax.opcode, self.texts))

    @cached_property
    def forms(self) -> tuple[Form, ...]:
        return forms_of(self.words, self.texts, self.target)

    @cached_property
    def jumps(self) -> dict[int, tuple[int, ...]]:
        """The row of each branch or call to the rows that it can go to."""
        offsets = dict(self.entry.jump_tables)
        for row, opcode in enumerate(self.opcodes):
            if (
                opcode in ("BRA", "CALL")
                and (to := syntax.jump_target(self.texts[row])) is not None
            ):
                offsets[row * INSTRUCTION_BYTES] = (to,)
        size = self.entry.text.size
        return {
            offset // INSTRUCTION_BYTES: tuple(to // INSTRUCTION_BYTES for to in targets)
            for offset, targets in sorted(offsets.items())
            if targets and max(offset, *targets) < size
        }

    @cached_property
    def source(self) -> SourceMap:
        try:
            rows = self.image.line_table.rows(self.entry.text)
        except DamageError as damage:
            warnings.warn(
                f"{self.image.cubin.label} shows no source lines: {damage}.", stacklevel=2
            )
            rows = []
        return source_map(rows, len(self), self.image.folder)
