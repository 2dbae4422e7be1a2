"""Which source line each instruction comes from, and that line's text."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.binary.lines import LineRow, SourceFile
from explorer.model.provenance import Compilation

# A cubin can name any path, and what is read here ends up in notebooks that get shared.
_SOURCE_SUFFIXES = ".c .cc .cpp .cu .cuf .cuh .cxx .f90 .h .hpp .hxx .inc .inl .jl .ptx .py .rs"
_LARGEST_SOURCE_BYTES = 32 * 2**20


class Place(NamedTuple):
    file: str
    line: int
    text: str | None
    missing: str  # why there is no text

    @property
    def label(self) -> str:
        return f"{_file_name(self.file)}:{self.line}"


@dataclass(frozen=True)
class SourceMap:
    places: tuple[Place, ...]
    place_of_row: NDArray[np.int32]  # an index into `places`, or -1
    files: dict[str, list[str]]  # the lines of those that could be read

    def place(self, row: int) -> Place | None:
        return self.places[at] if (at := self.place_of_row[row]) >= 0 else None


def source_map(
    rows: list[LineRow],
    offsets: NDArray[np.int64],
    folder: Path | None,
    compilation: Compilation | None,
) -> SourceMap:
    """`folder` is where the binary lay, and so where its sources may be."""
    numbers: dict[tuple[SourceFile, int], int] = {}
    choices = [
        numbers.setdefault((file, line), len(numbers)) if file and line > 0 else -1
        for _, file, line in rows
    ]
    files = {
        file: _lines(compilation.source.encode())
        if compilation and file.path == compilation.file_name
        else _read_lines(file, folder)
        for file in {file for file, _ in numbers}
    }
    places = tuple(_place(file, line, files[file]) for file, line in numbers)
    in_force = np.searchsorted([row.offset for row in rows], offsets, side="right")
    texts = {file.path: lines for file, lines in files.items() if not isinstance(lines, str)}
    return SourceMap(places, np.array([-1, *choices], np.int32)[in_force], texts)


def _place(file: SourceFile, line: int, lines: list[str] | str) -> Place:
    if isinstance(lines, str):
        return Place(file.path, line, None, lines)
    if line > len(lines):
        return Place(file.path, line, None, "the file has no such line")
    return Place(file.path, line, lines[line - 1].strip(), "")


def _read_lines(file: SourceFile, folder: Path | None) -> list[str] | str:
    """The file's lines, from where it was compiled or from beside the cubin; or why not."""
    if Path(file.path).suffix.lower() not in _SOURCE_SUFFIXES.split():
        return "only files with a source suffix are read"
    candidates = (
        [folder / file.path, folder / _file_name(file.path)] if folder else [Path(file.path)]
    )
    reason = "the file was not found"
    for path in candidates:
        try:
            if not path.is_file() or path.stat().st_size > _LARGEST_SOURCE_BYTES:
                continue
            data = path.read_bytes()
        except OSError:
            continue
        if file.size in (0, len(data)):
            return _lines(data)
        reason = "the file has changed since it was compiled"
    return reason


def _lines(data: bytes) -> list[str]:
    # As bytes, since compilers do not end a line at a form feed or U+2028.
    return [line.decode("utf-8-sig", errors="replace") for line in data.splitlines()]


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
