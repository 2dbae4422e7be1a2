"""Findings about local and global memory."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator

from explorer.analysis.findings.finding import Finding, Subject
from explorer.analysis.local_memory import Access, Use, array_bytes, local_accesses
from explorer.model.image import BaseCode

# What an access costs beside an arithmetic instruction, for ranking.
_ACCESS_COST = 8
_INDEXED_NAME = re.compile(r"\b([A-Za-z_]\w*)\s*\[")
_NOT_LOCAL = re.compile(r"__shared__|__constant__|__device__|\b(extern|static)\b")
_NOT_A_DECLARATION = re.compile(r"\b(return|else)\b|=.*\[|\s>\s")
_GLOBAL_ACCESS = re.compile(r"(@\S+ )?(LDG|STG)((?:\.\w+)*) .*\[(R\d+)[^\]]*?(?:\+(-?0x\w+))?\]")
_SIZES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
_ELEMENTS_WORTH_A_VECTOR = 4
_LEAST_SHARE_OF_ACCESSES = 0.5


def _with_use(subject: Subject, *uses: Use) -> list[Access]:
    return [each for each in local_accesses(subject.kernel) if each.use in uses]


def local_array(subject: Subject) -> Finding | None:
    rows = [each.row for each in _with_use(subject, Use.INDEXED)]
    if not rows:
        return None
    size, name = array_bytes(subject.kernel), _array_name(subject.kernel, rows, subject.worst(rows))
    article = "an" if re.match(r"8|1[18]\b", f"{size or 0:,}") else "a"
    what = (f"{article} {size:,} B array" if size else "an array") + (f" ({name})" if name else "")
    every = (each.row for each in _with_use(subject, Use.INDEXED, Use.ARRAY))
    return subject.finding(
        "local_array",
        rows,
        1 + _ACCESS_COST * subject.share(every),
        f"{what} lives in local memory, indexed at {subject.where(rows)}",
        "Registers cannot be indexed at run time. Make every index a constant: unroll the loops "
        "that use it, over bounds known when compiling, or select among the elements. If it must "
        "be indexed, try shared memory. ptxas does not count this as a spill.",
    )


def _array_name(kernel: BaseCode, rows: list[int], worst: int) -> str | None:
    """Of what the lines index, those that the file declares as arrays of a function's own."""
    place = kernel.source.place(worst)
    if place is None or place.file not in kernel.source.files:
        return None
    places = {
        each for row in rows if (each := kernel.source.place(row)) and each.file == place.file
    }
    names = {
        name
        for each in places
        for name in _INDEXED_NAME.findall(each.text or "")
        if _is_local_array(name, kernel.source.files[place.file][: each.line])
    }
    return f"probably {' and '.join(sorted(names))}" if 0 < len(names) <= 2 else None


def _is_local_array(name: str, lines: list[str]) -> bool:
    """By its last declaration in these lines, as an array or else as a pointer."""
    declaration = re.compile(rf"(?:[\w>]\s+|\],\s*){name}\s*\[|[*&]\s*(?:\w+\s+)?{name}\s*[,)=;]")
    for line in reversed(lines):
        for found in declaration.finditer(line):
            statement = re.split(r"[;{]", line[: found.end()])[-1]
            if not _NOT_A_DECLARATION.search(statement):
                return found[0].endswith("[") and not _NOT_LOCAL.search(statement)
    return False


def spill(subject: Subject) -> Finding | None:
    accesses = _with_use(subject, Use.SPILL)
    if not accesses:
        return None
    kernel, rows, sizes = subject.kernel, [each.row for each in accesses], Counter[str]()
    for each in accesses:
        sizes[kernel.opcodes[each.row]] += each.size
    looped = sum(subject.nest.depth(row) > 0 for row in rows)
    judged = "" if kernel.entry.spill_offsets is not None else " (judged by use: they are unmarked)"
    return subject.finding(
        "spill",
        rows,
        _ACCESS_COST * subject.share(rows),
        f"{sizes['STL']:,} B of registers are spilled and {sizes['LDL']:,} B reloaded{judged}, "
        f"with {looped or 'none'} of the accesses in a loop, most at {subject.where(rows)}",
        f"More values are live than fit in {kernel.entry.registers} registers. Loosen the launch "
        "bounds or -maxrregcount, or keep fewer values at once: a smaller tile, or less unrolling.",
    )


def stack_use(subject: Subject) -> Finding | None:
    """Says why there is a stack where nothing worse does, since one looks like a fault."""
    if _with_use(subject, Use.INDEXED, Use.SPILL):
        return None
    if rows := [each.row for each in _with_use(subject, Use.CALL)]:
        return subject.finding(
            "call_frame",
            rows,
            subject.share(rows),
            f"the stack holds call frames and arguments, not spills, as at {subject.where(rows)}",
            "If the calls are on a hot path, inline them with __forceinline__, and avoid recursion "
            "and printf there.",
        )
    if rows := [each.row for each in _with_use(subject, Use.MATH)]:
        return subject.finding(
            "math_scratch",
            rows,
            0,
            "the stack is scratch for the math library's slow path, not spills",
            "It runs only for arguments such as angles beyond 105,615. Nothing needs to change.",
        )
    return None


def narrow_access(subject: Subject) -> Finding | None:
    kernel = subject.kernel
    everything = [row for row, opcode in enumerate(kernel.opcodes) if opcode in ("LDG", "STG")]
    groups: dict[tuple[int, object], dict[int, int]] = {}
    for row, versions in _with_versions(subject, everything):
        if found := _GLOBAL_ACCESS.match(kernel.texts[row]):
            guard, opcode, modifiers, base, offset = found.groups()
            if size := _size_if_narrow(modifiers):
                predicate = abs(kernel.effects[row].guard)
                values = (versions.get(int(base[1:])), predicate and versions.get(predicate))
                key = size, (subject.flow.block_of[row], guard, opcode, base, values)
                groups.setdefault(key, {})[int(offset or "0", 16)] = row
    rows = [row for (size, _), at in groups.items() for row in _in_runs(at, size)]
    if not rows or subject.share(rows) < _LEAST_SHARE_OF_ACCESSES * subject.share(everything):
        return None
    return subject.finding(
        "narrow_access",
        rows,
        subject.share(rows),
        f"{len(rows)} global accesses go to adjacent elements one at a time, as at "
        f"{subject.where(rows)}",
        "If the pointers are aligned, access four elements at once through a type such as float4 "
        "or uchar4.",
    )


def _with_versions(subject: Subject, rows: list[int]) -> Iterator[tuple[int, dict[int, int]]]:
    """Each row, with the last write of each register since its block's first such row."""
    for _, group in itertools.groupby(rows, subject.flow.block_of.__getitem__):
        together = list(group)
        if len(together) < _ELEMENTS_WORTH_A_VECTOR:
            continue
        versions: dict[int, int] = {}
        for previous, row in itertools.pairwise([together[0], *together]):
            for between in range(previous, row):
                for register in subject.kernel.effects[between].writes:
                    versions[register] = between
            yield row, versions


@functools.cache
def _size_if_narrow(modifiers: str) -> int | None:
    size = next((_SIZES[each] for each in modifiers.split(".") if each in _SIZES), 4)
    is_volatile = re.search("STRONG|MMIO", modifiers)  # those cannot be joined
    return size if size <= 4 and not is_volatile else None


def _in_runs(row_at: dict[int, int], size: int) -> list[int]:
    """The rows that, with their neighbours, cover a whole vector."""
    span = size * _ELEMENTS_WORTH_A_VECTOR
    starts = (at for at in row_at if at % span == 0)
    runs = ([row_at.get(at) for at in range(start, start + span, size)] for start in starts)
    return [row for run in runs if None not in run for row in run if row is not None]
