"""The attribute records of .nv.info and .nv.compat sections (docs/loading.md has the layout)."""

import struct
from collections import defaultdict
from enum import IntEnum
from typing import Any

from explorer.binary.elf import DamageError, rows

_RECORD = struct.Struct("<BBH")
_FORMAT_WITH_PAYLOAD = 4


class Attribute(IntEnum):
    MAX_THREADS = 0x05
    PARAM_BANK = 0x0A
    REQUIRED_THREADS = 0x10
    FRAME_SIZE = 0x11
    STACK_SIZE = 0x12
    PARAM = 0x17
    PARAM_BYTES = 0x19
    REGISTERS = 0x2F
    JUMP_TABLES = 0x34
    TOOLKIT_VERSION = 0x37
    LARGE_PARAM = 0x45
    BARRIERS = 0x4C
    ANNOTATIONS = 0x55


class Records:
    """One section's records, by attribute. An inline value counts as a two-byte payload."""

    def __init__(self, data: bytes) -> None:
        self._payloads: dict[int, list[bytes]] = defaultdict(list)
        at = 0
        while at + _RECORD.size <= len(data):
            form, attribute, length = _RECORD.unpack_from(data, at)
            at += _RECORD.size
            if form != _FORMAT_WITH_PAYLOAD:
                self._payloads[attribute].append(data[at - 2 : at])
                continue
            if at + length > len(data):
                raise DamageError("an attribute runs past the end of its .nv.info section")
            self._payloads[attribute].append(data[at : at + length])
            at += length

    def number(self, attribute: int) -> int | None:
        payloads = self._payloads.get(attribute)
        return int.from_bytes(payloads[0], "little") if payloads else None

    def rows(self, attribute: int, layout: str) -> list[tuple[Any, ...]]:
        """Every record of an attribute, cut into rows of a `struct` layout."""
        table = b"".join(self._payloads.get(attribute, ()))
        return list(rows(struct.Struct("<" + layout), table, f"attribute {attribute:#x}"))
