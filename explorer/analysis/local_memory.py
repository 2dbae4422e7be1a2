"""Why each load and store of local memory is there: an array, a spill, or a call."""

import re
from enum import Enum
from typing import NamedTuple

from explorer.analysis.dependencies import producers
from explorer.analysis.flow import flow_of
from explorer.analysis.memo import per_kernel
from explorer.arch.registers import FIRST_OF, STACK_POINTER
from explorer.model.image import BaseCode
from explorer.sass import syntax
from explorer.sass.control import INSTRUCTION_BYTES
from explorer.sass.encoding import local_bytes

_ADDRESS = re.compile(r"\[(.*)\]")
_REGISTER = re.compile(r"(U?R)(\d+)")
_COPIES_AND_SUMS = re.compile(r"U?(MOV|IADD3?|VIADD)$|IMAD\.(MOV|MOV\.U32|IADD|U32)$|R2UR$")
_LONGEST_DERIVATION = 8
# Beyond this argument, sinf and cosf reduce it in a scratch array.
_LARGE_ANGLE = "105615"
_SCRATCH_BYTES = 32
_MATH_HELPERS = ("__internal_", "__cuda_")


class Use(Enum):
    INDEXED = "indexed"  # at an address that is known only at run time
    ARRAY = "array"  # at a fixed place in an array that is indexed elsewhere
    SPILL = "spill"
    CALL = "call"  # saved registers, arguments, and variables whose address a callee gets
    MATH = "math"  # scratch of the math library's slow paths
    OTHER = "other"  # such as a volatile variable


class Access(NamedTuple):
    row: int
    use: Use
    offset: int | None  # in its function's frame, if fixed
    size: int


@per_kernel
def local_accesses(kernel: BaseCode) -> list[Access]:
    flow, by_function = flow_of(kernel), dict[int, list[Access]]()
    for row, opcode in enumerate(kernel.opcodes):
        if opcode in ("LDL", "STL") and (function := flow.function_at(row)) is not None:
            address = _ADDRESS.search(kernel.texts[row])
            offset = _frame_offset(kernel, row, address[1].split("+") if address else [], 0)
            size = sum(local_bytes(kernel.words[row : row + 1]))
            use = Use.INDEXED if offset is None else Use.OTHER
            by_function.setdefault(function, []).append(Access(row, use, offset, size))
    return [each for item in by_function.items() for each in _explained(kernel, *item)]


def array_bytes(kernel: BaseCode) -> int | None:
    """Of all the arrays in the kernel's own frame, which ptxas puts below its spills."""
    flow = flow_of(kernel)
    own = [each for each in local_accesses(kernel) if flow.function_at(each.row) == 0]
    spills = [each.offset for each in own if each.use is Use.SPILL and each.offset is not None]
    has_helper_frame = len(own) < len(local_accesses(kernel))
    if not any(each.use is Use.INDEXED for each in own) or (has_helper_frame and not spills):
        return None
    return min(spills, default=kernel.entry.frame) or None


def _explained(kernel: BaseCode, function: int, accesses: list[Access]) -> list[Access]:
    flow = flow_of(kernel)
    if function and flow.functions[function].name.startswith(_MATH_HELPERS):
        return [each._replace(use=Use.MATH) for each in accesses]
    scratch = _scratch_rows(kernel, accesses)
    rest = [each for each in accesses if each.row not in scratch]
    indexed = any(each.use is Use.INDEXED for each in rest)
    calls = any(flow.function_at(row) == function for row in flow.calls)
    leaks = _leaks_address(kernel, function)
    spills = _spill_rows(kernel, rest, shares_frame=indexed or leaks)
    saves = _saved_registers(kernel, rest) if function else set()
    fixed = Use.ARRAY if indexed else Use.CALL if (calls and leaks) or function else Use.OTHER

    def use(access: Access) -> Use:
        if access.row in scratch:
            return Use.MATH
        if access.row in saves:
            return Use.CALL
        if access.row in spills:
            return Use.SPILL
        return Use.INDEXED if access.use is Use.INDEXED else fixed

    return [each._replace(use=use(each)) for each in accesses]


def _frame_offset(kernel: BaseCode, row: int, terms: list[str], depth: int) -> int | None:
    """The value of a sum of operands at a row, with the stack pointer as 0; None if it varies."""
    total = 0
    for term in terms:
        if term.lstrip("-").startswith("0x"):
            total += (int(term, 16) + 2**31) % 2**32 - 2**31
        elif (register := _REGISTER.fullmatch(term)) and term != f"R{STACK_POINTER}":
            value = _value(kernel, row, FIRST_OF[register[1]] + int(register[2]), depth)
            if value is None:
                return None
            total += value
        elif term not in (f"R{STACK_POINTER}", "RZ", "URZ", "PT", "UPT"):
            return None
    return total


def _value(kernel: BaseCode, row: int, register: int, depth: int) -> int | None:
    sources = [source for source, each in producers(kernel).into(row) if each == register]
    if len(sources) != 1 or depth > _LONGEST_DERIVATION:
        return None
    text = kernel.texts[sources[0]]
    if not _COPIES_AND_SUMS.match(syntax.mnemonic(text)):
        return None
    _, opcode, modifiers, (_, *terms) = syntax.parse(text)
    if opcode == "IMAD" and terms[:2] != ["RZ", "RZ"]:
        if "IADD" not in modifiers:
            return None
        del terms[1]  # the factor of 1
    return _frame_offset(kernel, sources[0], terms, depth + 1)


def _scratch_rows(kernel: BaseCode, accesses: list[Access]) -> set[int]:
    """Those in the inlined slow path of sinf and cosf, which a branch on the angle's size skips."""
    tests = {row for row, text in enumerate(kernel.texts) if _LARGE_ANGLE in text}
    if not tests:
        return set()
    marked = {offset // INSTRUCTION_BYTES for offset in kernel.entry.spill_offsets or ()}
    rows = {each.row for each in accesses} - marked
    if (kernel.entry.frame or 0) <= _SCRATCH_BYTES:
        return rows
    skipped = {
        inside
        for row, (target, *_) in kernel.jumps.items()
        if any(source in tests for source, _ in producers(kernel).into(row))
        for inside in range(row, target)
    }
    return rows & skipped


def _leaks_address(kernel: BaseCode, function: int) -> bool:
    """Whether the stack pointer is used as a value, as it is to make a pointer to a variable."""
    flow = flow_of(kernel)
    return any(
        each.read_bits >> STACK_POINTER & 1
        and not each.write_bits >> STACK_POINTER & 1
        and kernel.opcodes[row] not in ("LDL", "STL")
        and flow.function_at(row) == function
        for row, each in enumerate(kernel.effects)
    )


def _spill_rows(kernel: BaseCode, accesses: list[Access], shares_frame: bool) -> set[int]:
    """Before CUDA 12.8 spills are not marked. They are then told by how their slots are used."""
    if kernel.entry.spill_offsets is not None:
        return {offset // INSTRUCTION_BYTES for offset in kernel.entry.spill_offsets}
    fixed = [(each.offset, each) for each in accesses if each.offset is not None]
    fixed = [(at, each) for at, each in fixed if "STRONG" not in kernel.texts[each.row]]
    # Only a refill is marked as a last use, and all spills lie above the variables.
    lowest = min((at for at, each in fixed if ".LU" in kernel.texts[each.row]), default=None)
    # ptxas spills to stay within a limit, and limits are multiples of 8, or 255.
    is_at_a_limit = (kernel.entry.registers or 0) % 8 == 0 or kernel.entry.registers == 255
    if not shares_frame and (lowest is not None or is_at_a_limit):
        return {each.row for _, each in fixed}
    return {each.row for at, each in fixed if lowest is not None and at >= lowest}


def _saved_registers(kernel: BaseCode, accesses: list[Access]) -> set[int]:
    """Stores of registers that the function has not written yet, and the loads of those slots."""
    edges = producers(kernel)

    def is_a_save(row: int) -> bool:
        made_here = {register for _, register in edges.into(row)} - {STACK_POINTER}
        return kernel.opcodes[row] == "STL" and not made_here

    slots = {each.offset for each in accesses if is_a_save(each.row)} - {None}
    return {each.row for each in accesses if each.offset in slots}
