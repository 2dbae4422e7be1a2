"""The text of one instruction, as nvdisasm prints it."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

_PARTS = re.compile(r"(?:@(\S+) +)?(\S+) *(.*)")
_OPCODE = re.compile(r"^(?:@\S+ +)?(\w*).*", re.MULTILINE)
# A reuse flag goes after the register and the bar of an absolute value, before any selector.
_VECTOR_REGISTER = re.compile(r"(?<![\w.])R(?:\d+|Z)\b\|?")
_REUSE = ".reuse"
_CODE_ADDRESS = re.compile(r" (0x[0-9a-f]+)$")
_BYTES_PER_LANE = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
_JUMPS = ("BRA", "CALL.REL")


class Parts(NamedTuple):
    guard: str | None  # such as "!P0"
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]


def parse(text: str) -> Parts:
    match = _PARTS.fullmatch(text.replace(_REUSE, ""))
    assert match, "nvdisasm prints no empty instruction"
    guard, mnemonic, operands = match.groups()
    opcode, *modifiers = mnemonic.split(".")
    return Parts(guard, opcode, tuple(modifiers), tuple(operands.split(", ")) if operands else ())


def opcode(text: str) -> str:
    """The bare mnemonic; quicker than `parse`."""
    match = _OPCODE.match(text)
    return match[1] if match else ""


def opcodes(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(_OPCODE.findall("\n".join(texts)))


def mnemonic(text: str) -> str:
    """The opcode with its modifiers."""
    return text.split()[text.startswith("@")]


def bytes_per_lane(modifiers: Sequence[str]) -> int:
    """Of a load or a store."""
    return next((_BYTES_PER_LANE[each] for each in modifiers if each in _BYTES_PER_LANE), 4)


def jump_target(text: str) -> int | None:
    """The offset that a direct branch or call goes to."""
    if not mnemonic(text).startswith(_JUMPS):
        return None
    match = _CODE_ADDRESS.search(text)
    # `CALL.REL R2 0x0` is indirect: the address is only what R2 is relative to.
    return int(match[1], 16) if match and not _VECTOR_REGISTER.search(text) else None


def vector_register_count(text: str) -> int:
    return len(_VECTOR_REGISTER.findall(text))


def reused_registers(text: str) -> list[int]:
    """Which vector registers carry a reuse flag, by position."""
    registers = enumerate(_VECTOR_REGISTER.finditer(text))
    return [position for position, found in registers if text.startswith(_REUSE, found.end())]


def with_reuse(text: str, positions: Collection[int]) -> str:
    """`text` with a reuse flag on the vector registers at just these positions."""
    text = text.replace(_REUSE, "")
    ends = [found.end() for found in _VECTOR_REGISTER.finditer(text)]
    for position in sorted(positions, reverse=True):
        text = text[: ends[position]] + _REUSE + text[ends[position] :]
    return text
