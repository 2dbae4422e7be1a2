"""How many registers an operand stands for. nvdisasm prints only the first.

Fragment sizes follow from the shapes in the PTX manual. All of it is checked against `nvdisasm -plr`.
"""

import re
from collections.abc import Callable, Sequence
from typing import TypeAlias

Widths: TypeAlias = tuple[int, ...]
_Rule: TypeAlias = Widths | Callable[[str, Sequence[str]], Widths]

_WORDS_BY_SIZE = {"64": 2, "S64": 2, "U64": 2, "F64": 2, "128": 4, "256": 8}
_WORDS_BY_SIZE |= {"F32x2": 2, "F32x4": 4, "F16x4": 2, "F16x8": 4, "BF16x4": 2, "BF16x8": 4}
_INTEGER_TYPE = re.compile(r"[SU]\d+")
_FLOAT_TYPE = re.compile(r"B?F\d+")
_MMA_SHAPE = re.compile(r"\.(16|8)x?(8)x?(\d+)")
_ELEMENT_BITS = {"TF32": 32, "S4": 4, "U4": 4}
_ELEMENT_BITS_BY_LETTER = {"H": 16, "I": 8, "Q": 8, "O": 4, "B": 1, "D": 64}
_BITS_IN_A_WARP_REGISTER = 32 * 32


def _size(mnemonic: str) -> int:
    return max(_WORDS_BY_SIZE.get(modifier, 1) for modifier in mnemonic.split("."))


def _all_by_size(mnemonic: str, _: Sequence[str]) -> Widths:
    return (_size(mnemonic),) * 5


def _memory(mnemonic: str, operands: Sequence[str]) -> Widths:
    return (min(_size(mnemonic), 4),) * 5  # 256 bits are printed as two operands


def _matrices(mnemonic: str, _: Sequence[str]) -> Widths:
    count = int(last) if (last := mnemonic.rpartition(".")[2]) in ("2", "4") else 1
    return (count * (2 if re.search(r"\.MT?1616", mnemonic) else 1),) * 2


def _conversion(mnemonic: str, _: Sequence[str]) -> Widths:
    opcode, *modifiers = mnemonic.removeprefix("U").split(".")
    floats = [_WORDS_BY_SIZE.get(each, 1) for each in modifiers if _FLOAT_TYPE.fullmatch(each)]
    whole = [_WORDS_BY_SIZE.get(each, 1) for each in modifiers if _INTEGER_TYPE.fullmatch(each)]
    one_float, one_whole = max(floats, default=1), max(whole, default=1)
    return {"F2I": (one_whole, one_float), "I2F": (one_float, one_whole)}.get(opcode, tuple(floats))


def _packed_floats(_: str, operands: Sequence[str]) -> Widths:
    return (2, *(2 if "F32x2" in operand else 1 for operand in operands[1:]))


def _mma(mnemonic: str, _: Sequence[str]) -> Widths:
    modifiers = mnemonic.split(".")
    if "884" in modifiers and mnemonic[0] == "H":  # Volta's, in steps of two registers
        return (2, 2, 2, 2)
    shape = _MMA_SHAPE.search(mnemonic)
    m, n, k = map(int, shape.groups()) if shape else (8, 8, 4)
    usual = _ELEMENT_BITS_BY_LETTER[mnemonic[0]]
    bits = next((_ELEMENT_BITS[each] for each in modifiers if each in _ELEMENT_BITS), usual)
    sum_bits = 64 if usual == 64 else 32 if "F32" in modifiers or mnemonic[0] in "IB" else 16
    sizes = (m * n * sum_bits, m * k * bits // (2 if "SP" in modifiers else 1), n * k * bits)
    sums, left, right = (max(size // _BITS_IN_A_WARP_REGISTER, 1) for size in sizes)
    return sums, left, right, sums


def _warpgroup_mma(mnemonic: str, operands: Sequence[str]) -> Widths:
    shape = re.search(r"64x(\d+)x", mnemonic)
    half_sums = mnemonic[0] in "HQ" and ".F32" not in mnemonic
    sums = int(shape[1] if shape else 256) // (4 if half_sums else 2)
    return (sums, 1, sums) if "gdesc" in operands[1] else (sums, 4, 1, sums)


def _tensor_memory(mnemonic: str, _: Sequence[str]) -> Widths:
    shape, repeats = re.search(r"16dp(128|256)bit", mnemonic), re.search(r"\.x(\d+)", mnemonic)
    count = (int(shape[1]) // 64 if shape else 1) * (int(repeats[1]) if repeats else 1)
    return (count, 1) if mnemonic.startswith("LD") else (1, count)


# The width of each value, results first; later ones take one register. The first match holds.
_RULES: dict[str, _Rule] = {
    r"D(ADD|MUL|FMA|SETP)\b": (2, 2, 2, 2),
    r"U?IM(AD|UL)\.WIDE": (2, 1, 1, 2),
    r"U?IMAD\.HI": (1, 1, 1, 2),
    r"(CS2U?R(?!\.32)|U?LEPC|MOV64IUR)\b": (2,),
    r"(BRXU?|JMXU?|CALL|RET)\b": (2,),
    r"U?(F2F|F2I|I2F)\b": _conversion,
    r"F(FMA|ADD|MUL)2\b": _packed_floats,
    r"U?(IADD3?|MOV|SEL|ISETP|IMNMX|FRND|LDC|LDCU|R2UR)\b": _all_by_size,
    r"MATCH\b.*U64": (1, 2),
    r"(LD|ST)SM\b": _matrices,
    r"(LD|ST)TM\b": _tensor_memory,
    r"ATOMS\.CAST\b": lambda mnemonic, _: (1, 1, _size(mnemonic), _size(mnemonic)),
    r"(LD|ST|ATOM|RED)[GLS]?\b|STAS|REDAS|LDGMC": _memory,
    r"[HIQOBD]MMA\b": _mma,
    r"[HIQB]GMMA\b": _warpgroup_mma,
}


def value_widths(mnemonic: str, operands: Sequence[str]) -> Widths:
    for pattern, rule in _RULES.items():
        if re.match(pattern, mnemonic):
            return rule if isinstance(rule, tuple) else rule(mnemonic, operands)
    return ()


def address_width(
    mnemonic: str,
    operands: Sequence[str],
    position: int,
    brackets: re.Match[str],
    file: str,
    suffix: str,
) -> int:
    """Of a register within brackets. `suffix` is the text that follows it."""
    name = brackets[1]
    if suffix.startswith(".64") or name in ("desc", "cx"):
        return 2
    if name == "gdesc":
        return 4
    if mnemonic.startswith("LDGSTS") and "[" not in "".join(operands[:position]):
        return 1  # its shared address
    return 2 if ".E" in mnemonic and not suffix.startswith(".U32") else 1
