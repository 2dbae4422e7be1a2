"""The tables of a 64-bit little-endian ELF file.

pyelftools is about 13 times slower on section and symbol tables and leaves SHN_XINDEX
unresolved, so these are read with `struct`, and the tests compare the two.
"""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

MAGIC = b"\x7fELF"

_HEADER = struct.Struct("<8xB7xHHI8xQQI2xHHHHH")
_SECTION = struct.Struct("<IIQ8xQQII16x")
_SYMBOL = struct.Struct("<IBBHQQ")
_SHT_SYMTAB, _SHT_RELA, _SHT_REL, _SHT_SYMTAB_SHNDX = 2, 4, 9, 18
_RELOCATION_LAYOUTS = {_SHT_REL: struct.Struct("<Q4xI"), _SHT_RELA: struct.Struct("<Q4xIq")}
_SHN_XINDEX = 0xFFFF
_ET_REL = 1
_STT_FUNC = 2


class DamageError(Exception):
    """The bytes contradict themselves. `Cubin` adds the file's name and the way out."""


class Section(NamedTuple):
    number: int
    name: str
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int


class Symbol(NamedTuple):
    number: int
    name: str
    is_function: bool
    other: int
    section: int
    value: int
    size: int


class Relocation(NamedTuple):
    offset: int
    symbol: Symbol
    addend: int | None  # None: it is in the bytes being relocated


class Elf:
    def __init__(self, data: bytes) -> None:
        self.data = data
        (abi, kind, _, version, segments_at, sections_at, flags, *tables) = _HEADER.unpack(
            self._bytes(0, _HEADER.size, "the ELF header")
        )
        segment_size, segment_count, _, section_count, names_section = tables
        self.abi: int = abi
        self.version: int = version
        self.flags: int = flags
        self.relocatable: bool = kind == _ET_REL
        self.sections = self._read_sections(sections_at, section_count, names_section)
        self._bytes(segments_at, segment_size * segment_count, "the program headers")
        self.by_name = {section.name: section for section in self.sections}

    def section(self, number: int) -> Section:
        if not 0 < number < len(self.sections):
            raise DamageError(f"it refers to section {number}, and has {len(self.sections)}")
        return self.sections[number]

    def contents(self, section: Section | None) -> bytes:
        """A section's bytes; a missing section has none."""
        return self._bytes(section.offset, section.size, section.name) if section else b""

    @cached_property
    def symbols(self) -> list[Symbol]:
        table = self._first_of_type(_SHT_SYMTAB)
        if table is None:
            raise DamageError("it has no symbol table")
        names = self.contents(self.section(table.link))
        wide_numbers = self.contents(self._first_of_type(_SHT_SYMTAB_SHNDX))
        symbols = []
        for number, row in enumerate(rows(_SYMBOL, self.contents(table), table.name)):
            name, info, other, section, value, size = row
            if section == _SHN_XINDEX:
                section = int.from_bytes(wide_numbers[4 * number : 4 * number + 4], "little")
            is_function = info & 0xF == _STT_FUNC
            symbols.append(
                Symbol(number, _string(names, name), is_function, other, section, value, size)
            )
        return symbols

    def relocations(self, section: Section) -> Iterator[Relocation]:
        for table in self._relocation_tables.get(section.number, ()):
            layout = _RELOCATION_LAYOUTS[table.type]
            for offset, symbol, *addend in rows(layout, self.contents(table), table.name):
                if symbol >= len(self.symbols):
                    raise DamageError(f"{table.name} refers to a symbol that is not there")
                yield Relocation(offset, self.symbols[symbol], addend[0] if addend else None)

    @cached_property
    def _relocation_tables(self) -> dict[int, list[Section]]:
        tables: dict[int, list[Section]] = {}
        for section in self.sections:
            if section.type in _RELOCATION_LAYOUTS:
                tables.setdefault(section.info, []).append(section)
        return tables

    def _read_sections(self, start: int, count: int, names_section: int) -> list[Section]:
        if not start:
            raise DamageError("it has no section table")
        # Counts too large for the header are kept in section 0.
        *_, wide_count, wide_names_section, _ = _SECTION.unpack(
            self._bytes(start, _SECTION.size, "the section table")
        )
        table = self._bytes(start, (count or wide_count) * _SECTION.size, "the section table")
        headers = list(_SECTION.iter_unpack(table))
        if names_section == _SHN_XINDEX:
            names_section = wide_names_section
        if names_section >= len(headers):
            raise DamageError("its table of section names is missing")
        _, _, _, offset, size, _, _ = headers[names_section]
        names = self._bytes(offset, size, "the section names")
        return [
            Section(number, _string(names, name), *fields)
            for number, (name, *fields) in enumerate(headers)
        ]

    def _first_of_type(self, kind: int) -> Section | None:
        return next((section for section in self.sections if section.type == kind), None)

    def _bytes(self, offset: int, size: int, what: str) -> bytes:
        if size and offset + size > len(self.data):
            raise DamageError(
                f"{what} should reach byte {offset + size:,}, and the file has {len(self.data):,}"
            )
        return self.data[offset : offset + size]


def rows(layout: struct.Struct, table: bytes, what: str) -> Iterator[tuple[Any, ...]]:
    if len(table) % layout.size:
        raise DamageError(f"{what} ends in the middle of an entry")
    return layout.iter_unpack(table)


def _string(table: bytes, start: int) -> str:
    end = table.find(b"\0", start)
    if end < 0:
        raise DamageError("a name lies outside its string table")
    return table[start:end].decode(errors="replace")
