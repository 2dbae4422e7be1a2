"""One thread's integer and predicate arithmetic: just enough to follow its branches.

Whatever is not computed here becomes unknown, and so does all that depends on it.
"""

import math
import operator
import re
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from explorer.arch.opcodes import UNIT_OF
from explorer.sass.syntax import Parts

_WORD = 2**32 - 1
_PREDICATE = re.compile(r"U?P[\dT]")
_REGISTER = re.compile(r"(U?R)(\d+)")
_CONSTANT = re.compile(r"c\[0x0\] ?\[(0x[0-9a-f]+|U?RZ)\]")
_ZERO = re.compile(r"U?RZ|SRZ")
_WIDE = {"64", "S64", "U64", "F64", "WIDE"}
_UNSIGNED = {"U32", "U64"}
_COMPARISONS = {name.upper(): getattr(operator, name) for name in "lt le gt ge eq ne".split()}  # noqa: SIM905
_COMBINATIONS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


class UnknownError(Exception):
    pass


class Instruction(NamedTuple):
    guard: str | None
    compute: "Callable[[Thread, Instruction], Sequence[int]] | None"
    modifiers: frozenset[str]
    sources: tuple[str, ...]
    results: tuple[tuple[str, ...], ...]  # the registers that each result is written to

    @property
    def bits(self) -> int:
        return 64 if self.modifiers & _WIDE else 32

    def writes(self) -> set[str]:
        return {name for names in self.results for name in names}

    def reads(self) -> set[str]:
        """Generous: any register may be the low half of a pair."""
        operands = (*self.sources, self.guard or "") if self.compute else ()
        return {name for operand in operands for name in _names(operand.lstrip("-~!"), 2)}


class Thread:
    def __init__(self, constants: dict[int, int], special: dict[str, int]) -> None:
        """`constants` has the known bytes of constant bank 0; `special`, SR_TID.X and its kin."""
        self._constants = constants
        self._values: dict[str, int] = {"PT": 1, "UPT": 1, **special}

    def run(self, instruction: Instruction) -> None:
        results: Sequence[int] = ()
        try:
            if instruction.guard and not self.read(instruction.guard):
                return
            if instruction.compute:
                results = instruction.compute(self, instruction)
        except (UnknownError, ValueError, ArithmeticError):  # ValueError: an unforeseen form
            pass
        for position, names in enumerate(instruction.results):
            for word, name in enumerate(names):
                if position < len(results):
                    self._values[name] = results[position] >> 32 * word & _WORD
                else:
                    self._values.pop(name, None)

    def read(self, operand: str, bits: int = 32) -> int:
        """An unsigned value. A negated zero is 2**bits, which gives a subtraction its carry."""
        if bits == 32 and operand in self._values:
            return self._values[operand]
        mask = (1 << bits) - 1
        if operand.startswith(("0x", "-0x")):
            return int(operand, 16) & mask
        if operand[0] == "!":
            return int(not self.read(operand[1:]))
        if operand[0] in "-~":
            return (self.read(operand[1:], bits) ^ mask) + (operand[0] == "-")
        if _ZERO.fullmatch(operand):
            return 0
        try:
            if match := _CONSTANT.fullmatch(operand):
                start = 0 if match[1].endswith("Z") else int(match[1], 16)
                return sum(self._constants[start + at] << 8 * at for at in range(bits // 8))
            if names := _names(operand, bits // 32):
                return sum(self._values[name] << 32 * at for at, name in enumerate(names))
        except KeyError:
            pass
        raise UnknownError

    def number(self, operand: str, instruction: Instruction, bits: int = 32) -> int:
        """The value, with a sign unless the instruction is an unsigned one."""
        value = self.read(operand, bits) & (1 << bits) - 1
        return value if instruction.modifiers & _UNSIGNED else _signed(value, bits)


def decode(parts: Parts) -> Instruction:
    opcode, operands, modifiers = parts.opcode, parts.operands, frozenset(parts.modifiers)
    compute = _OPERATIONS.get(opcode) or _OPERATIONS.get(opcode.removeprefix("U"))
    if any("x" in modifier for modifier in modifiers):  # packed halves, such as U16x2
        compute = None
    count = _result_count(opcode, operands)
    words = _result_words(opcode, modifiers)
    results = tuple(_names(operand, words) for operand in operands[:count])
    if opcode in ("R2P", "UR2UP"):
        mask = int(operands[-1], 16) if operands[-1].startswith("0x") else 0xFF
        results = (
            tuple(f"{opcode.partition('2')[2]}{bit}" for bit in range(7) if mask >> bit & 1),
        )
    return Instruction(parts.guard, compute, modifiers, operands[count:], results)


def _result_count(opcode: str, operands: tuple[str, ...]) -> int:
    if not operands or UNIT_OF.get(opcode) == "branch":
        return 0
    if opcode.endswith(("SETP", "PLOP3")):
        return 2
    if _PREDICATE.fullmatch(operands[0]):  # as in `SHFL PT, R5, ...` and `LOP3 P0, R5, ...`
        return 1 + len(_leading_predicates(operands))
    return 1 + len(_leading_predicates(operands[1:]))  # a register, then its carries


def _leading_predicates(operands: tuple[str, ...]) -> tuple[str, ...]:
    others = (at for at, operand in enumerate(operands) if not _PREDICATE.fullmatch(operand))
    return operands[: next(others, len(operands))]


def _result_words(opcode: str, modifiers: frozenset[str]) -> int:
    if "256" in modifiers:
        return 8
    if "128" in modifiers or UNIT_OF.get(opcode) in ("tensor", "texture") or opcode == "LDSM":
        return 4
    if opcode == "CS2R":
        return 1 if "32" in modifiers else 2
    return 2 if (modifiers & _WIDE or UNIT_OF.get(opcode) == "fp64") and "SHF" not in opcode else 1


def _names(operand: str, words: int) -> tuple[str, ...]:
    if match := _REGISTER.fullmatch(operand):
        return tuple(f"{match[1]}{int(match[2]) + word}" for word in range(words))
    return (operand,) if _PREDICATE.fullmatch(operand) and not operand.endswith("T") else ()


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


def _move(thread: Thread, op: Instruction) -> Sequence[int]:
    for size in (8, 16):
        if op.modifiers & {f"U{size}", f"S{size}"}:
            value = thread.read(op.sources[0], size)
            return [value if f"U{size}" in op.modifiers else _signed(value, size)]
    return [thread.read(op.sources[0], 32 * max(len(op.results[0]), 1))]


def _move_halves(_: Thread, op: Instruction) -> Sequence[int]:
    """ptxas also sets a register with `HFMA2 R0, -RZ, RZ, high, low`, to use an idle pipe."""
    a, b, high, low = op.sources
    if (a, b) != ("-RZ", "RZ") or op.modifiers - {"MMA"}:
        raise UnknownError
    return [int.from_bytes(struct.pack("<2e", float(low), float(high)), "little")]


def _add(thread: Thread, op: Instruction) -> Sequence[int]:
    total = sum(thread.read(source, op.bits) for source in op.sources)
    carries = total >> op.bits
    return [total, carries >= 1, carries >= 2]


def _multiply_add(thread: Thread, op: Instruction) -> Sequence[int]:
    a, b, c, *carry = op.sources
    bits = 64 if op.modifiers & {"WIDE", "HI"} else 32
    product = thread.number(a, op) * thread.number(b, op) & (1 << bits) - 1
    total = product + thread.read(c, bits) + sum(map(thread.read, carry))
    return [total >> 32 if "HI" in op.modifiers else total, total >> bits & 1]


def _shift_add(thread: Thread, op: Instruction) -> Sequence[int]:
    low, addend, *rest = map(thread.read, op.sources)
    carry = rest.pop() if "X" in op.modifiers else 0
    *high, distance = rest
    value = _signed(low, 32) if "SX32" in op.modifiers else sum(high) << 32 | low & _WORD
    shifted = value << distance >> (32 if "HI" in op.modifiers else 0)
    total = (shifted & _WORD) + addend + carry
    return [total] if op.sources[0].startswith("-") else [total, total >> 32 & 1]


def _funnel_shift(thread: Thread, op: Instruction) -> Sequence[int]:
    low, distance, high = map(thread.read, op.sources)
    distance = distance % op.bits if "W" in op.modifiers else min(distance, op.bits)
    value = (_signed(high, 32) if op.modifiers & {"S32", "S64"} else high) << 32 | low
    value = value << distance if "L" in op.modifiers else value >> distance
    return [value >> 32 if "HI" in op.modifiers else value]


def _look_up(table: int, a: int, b: int, c: int) -> int:
    result = 0
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result & _WORD


def _logic(thread: Thread, op: Instruction) -> Sequence[int]:
    a, b, c, table, also = map(thread.read, op.sources)
    result = _look_up(table, a, b, c)
    return [bool(result or also), result][-len(op.results) :]


def _predicate_logic(thread: Thread, op: Instruction) -> Sequence[int]:
    a, b, c, table, _ = map(thread.read, op.sources)
    return [_look_up(table, a, b, c) & 1]


def _compare(thread: Thread, op: Instruction) -> Sequence[int]:
    left, right, other, *low_halves = op.sources
    (comparison,) = op.modifiers & _COMPARISONS.keys()
    (combination,) = op.modifiers & _COMBINATIONS.keys()
    a, b = thread.number(left, op, op.bits), thread.number(right, op, op.bits)
    holds = thread.read(low_halves[0]) if low_halves and a == b else _COMPARISONS[comparison](a, b)
    return [_COMBINATIONS[combination](each, thread.read(other)) for each in (holds, not holds)]


def _select(thread: Thread, op: Instruction) -> Sequence[int]:
    a, b, first = op.sources
    return [thread.read(a if thread.read(first) else b, op.bits)]


def _min_or_max(thread: Thread, op: Instruction) -> Sequence[int]:
    # The 64-bit form has two predicates before its result, and one more after its sources.
    *predicates, _ = op.results if op.bits == 64 else op.results[:1]
    *terms, b, least = op.sources[:-1] if op.bits == 64 else op.sources
    if any(predicates):
        raise UnknownError
    a = sum(thread.read(term, op.bits) for term in terms) & (1 << op.bits) - 1
    pair = (a if op.modifiers & _UNSIGNED else _signed(a, op.bits), thread.number(b, op, op.bits))
    return [min(pair) if thread.read(least) else max(pair)] * (len(predicates) + 1)


def _absolute(thread: Thread, op: Instruction) -> Sequence[int]:
    return [abs(thread.number(op.sources[0], op))]


def _in_division(thread: Thread, op: Instruction) -> Sequence[int]:
    """Integer division goes through I2F.RP, MUFU.RCP and F2I.TRUNC, then corrects the result."""
    if op.modifiers - {"RP", "U32", "RCP", "FTZ", "TRUNC", "NTZ"}:
        raise UnknownError
    if "RP" in op.modifiers:
        return [_float_bits(thread.number(op.sources[0], op))]
    (value,) = struct.unpack("<f", struct.pack("<I", thread.read(op.sources[0]) & _WORD))
    if "RCP" in op.modifiers:
        return [_float_bits(1 / value)]
    if "TRUNC" in op.modifiers and value >= 0:
        return [min(math.trunc(value), _WORD if "U32" in op.modifiers else _WORD >> 1)]
    raise UnknownError


def _float_bits(value: float) -> int:
    return int.from_bytes(struct.pack("<f", value), "little")


# The uniform twin of each, such as UIADD3, does the same.
_OPERATIONS = {
    opcode: operation
    for opcodes, operation in {
        "MOV LDC LDCU S2R S2UR CS2R R2UR": _move,
        "HFMA2": _move_halves,
        "IADD IADD3 VIADD": _add,
        "IMAD": _multiply_add,
        "LEA": _shift_add,
        "SHF": _funnel_shift,
        "LOP3": _logic,
        "PLOP3": _predicate_logic,
        "ISETP": _compare,
        "SEL": _select,
        "IMNMX VIMNMX VIADDMNMX": _min_or_max,
        "IABS": _absolute,
        "I2F MUFU F2I": _in_division,
    }.items()
    for opcode in opcodes.split()
}
