"""Source positions from a cubin's DWARF line table.

A -lineinfo build has line programs but no compilation units, so pyelftools' DWARFInfo cannot
reach them, and its line-program decoder is driven directly.
"""

import io
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.common.utils import struct_parse
from elftools.dwarf.lineprogram import LineProgram
from elftools.dwarf.structs import DWARFStructs

from explorer.binary.elf import DamageError, Elf, Section

# Every sequence starts at address 0 of its own section. Relocating each to an address that has
# the section's number in its upper half keeps them apart.
_SECTION_SHIFT = 32


class SourceFile(NamedTuple):
    path: str
    size: int  # in bytes when it was compiled; 0 if not recorded


class LineRow(NamedTuple):
    """Where the code comes from, from this offset to the next row's."""

    offset: int
    file: SourceFile | None
    line: int


def read_line_table(elf: Elf) -> dict[int, list[LineRow]]:
    """The rows of each text section, by the section's number."""
    section = elf.by_name.get(".debug_line")
    if section is None:
        return {}
    table: dict[int, list[LineRow]] = {}
    try:
        for program in _programs(_relocated(elf, section)):
            files = _files(program)
            for entry in program.get_entries():
                if state := entry.state:
                    number, offset = divmod(state.address, 1 << _SECTION_SHIFT)
                    file = None if state.end_sequence else files.get(state.file)
                    table.setdefault(number, []).append(LineRow(offset, file, state.line))
    except (ELFError, DWARFError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise DamageError(f"its line table cannot be decoded ({error})") from error
    for rows in table.values():
        # The end of one function's sequence must not hide the start of the next one's.
        rows.sort(key=lambda row: (row.offset, row.file is not None))
    return table


def _relocated(elf: Elf, section: Section) -> bytes:
    data = bytearray(elf.contents(section))
    for offset, symbol, addend in elf.relocations(section):
        if addend is None:
            addend = int.from_bytes(data[offset : offset + 8], "little")
        address = (symbol.section << _SECTION_SHIFT) + symbol.value + addend
        data[offset : offset + 8] = address.to_bytes(8, "little")
    return bytes(data)


def _programs(data: bytes) -> Iterator[LineProgram]:
    structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
    stream = io.BytesIO(data)
    start = 0
    while start < len(data):
        header = struct_parse(structs.Dwarf_lineprog_header, stream, start)
        end = start + 4 + header["unit_length"]
        # NVIDIA appends a field to the header, so go by its recorded length.
        yield LineProgram(header, stream, structs, start + 10 + header["header_length"], end)
        start = end


def _files(program: LineProgram) -> dict[int, SourceFile]:
    folders = [b"", *program["include_directory"]]
    return {
        number: SourceFile(
            posixpath.join(folders[file.dir_index], file.name).decode(errors="replace"), file.length
        )
        for number, file in enumerate(program["file_entry"], start=1)
    }
