"""How many registers an operand stands for. nvdisasm prints only the first.

Fragment sizes follow from the shapes of the matrices. All is checked against `nvdisasm -plr`.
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
_TEXTURE_PARAMETERS = {"LL", "LB", "AOFFI", "DC", "MS", "B"}
_BITS_IN_A_WARP_REGISTER = 32 * 32
# The words of a bulk copy's first address, before a coordinate for each dimension of a tensor.
_BULK_HEADERS = {"UTMALDG": 2, "UTMASTG": 1, "UTMAREDG": 1, "UTMAPF": 0, "UTMACCTL": 2}
_BULK_HEADERS |= {"UBLKCP": 2, "UBLKRED": 2, "UBLKPF": 2}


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


def _coordinates(text: str) -> int:
    found = re.search(r"(ARRAY_)?(?:([123])D|CUBE)(_ARRAY)?", text)
    return int(found[2] or 3) + bool(found[1] or found[3]) if found else 1


def _texture(mnemonic: str, operands: Sequence[str]) -> Widths:
    """The upper two channels, the lower two, the coordinates, the other parameters, the handle."""
    modifiers, values = set(mnemonic.split(".")), [it for it in operands if "P" not in it]
    channels = int(values[-1], 16).bit_count() if values[-1].startswith("0x") else 4
    channels = -(-channels // 2) if "F16" in modifiers else channels
    coordinates, extras = _coordinates(" ".join(values)), len(modifiers & _TEXTURE_PARAMETERS)
    if "SCR" in modifiers:  # both operands share the parameters evenly
        extras, coordinates = (coordinates + extras) // 2, (coordinates + extras + 1) // 2
    widths = [max(channels - 2, 1), min(channels, 2), coordinates, max(extras, 1), 1, 1]
    return tuple(
        2 if it.startswith("UR") else width for it, width in zip(values, widths, strict=False)
    )


def _surface(mnemonic: str, operands: Sequence[str]) -> Widths:
    return tuple(1 if it.startswith("UR") else _size(mnemonic) for it in operands if "P" not in it)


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
    r"SYNCS\.(ARRIVE|CCTL|LD)": (2,),
    r"SYNCS\.EXCH": (2, 1, 2),
    r"MATCH\b.*U64": (1, 2),
    r"(LD|ST)SM\b": _matrices,
    r"(LD|ST)TM\b": _tensor_memory,
    r"(LD|ST|ATOM|RED)[GLS]?\b|STAS|REDAS|LDGMC": _memory,
    r"T(EX|LD4?|MML|XD|XQ)\b": _texture,
    r"SU(LD|ST|ATOM|RED)\b": _surface,
    r"[HIQOBD]MMA\b": _mma,
    r"[HIQB]GMMA\b": _warpgroup_mma,
}


def value_widths(mnemonic: str, operands: Sequence[str]) -> Widths:
    for pattern, rule in _RULES.items():
        if re.match(pattern, mnemonic):
            return rule if isinstance(rule, tuple) else rule(mnemonic, operands)
    return ()


def address_width(mnemonic: str, before: Sequence[str], name: str, suffix: str) -> int:
    """Of a register in `name[...]`, which `suffix` follows. `before` are the earlier operands."""
    opcode, *modifiers = mnemonic.split(".")
    is_first = not any("[" in operand for operand in before)
    if suffix.startswith(".64") or name in ("desc", "cx"):
        return 2
    if name == "gdesc":  # a pair describes a matrix, and wgmma names two at once
        return 2 if opcode.startswith("UTC") else 4
    if name == "tmem":  # after the instruction's descriptor come the scales of both matrices
        return 2 if before and before[-1].startswith("idesc") else 1
    if opcode in _BULK_HEADERS:
        rank = next((int(each[0]) for each in modifiers if re.fullmatch(r"\dD", each)), 0)
        from_shared = modifiers[:2] == ["G", "S"]
        return _BULK_HEADERS[opcode] + rank if is_first else 1 if from_shared else 2
    if opcode.startswith("SU"):
        return _coordinates(mnemonic)
    if opcode == "LDGSTS" and is_first:  # its shared address
        return 1
    return 2 if "E" in modifiers and not suffix.startswith(".U32") else 1
