"""Fatbins: a header, then an entry for each target (docs/formats.md has the layout)."""

import contextlib
import re
import struct
from collections.abc import Iterator
from pathlib import PureWindowsPath

from explorer.arch.targets import Target
from explorer.binary.compression import Codec
from explorer.binary.elf import DamageError
from explorer.binary.payload import Kind, Payload

MAGIC = (0xBA55ED50).to_bytes(4, "little")

_HEADER = struct.Struct("<4xHHQ")
_ENTRY = struct.Struct("<H2xIQI8xIIIQ8xQ")
# A kind, the version 0x0101 and a header size: how the next entry is found after a damaged one.
_ENTRY_START = re.compile(rb"[\x01-\xff]\0\x01\x01..\0\0", re.DOTALL)
_LZ4, _ZSTD, _A_SUFFIX, _F_SUFFIX = 0x2000, 0x8000, 0x100000, 0x200000
_MOST_PADDING = 256
_LONGEST_NAME = 4096
_KINDS = {kind.value: kind for kind in Kind}


def is_fatbin(data: memoryview) -> bool:
    """Whether the magic that `data` starts with is more than a constant in host code."""
    return bytes(data[4:8]) == b"\x01\x00\x10\x00" or bool(_ENTRY_START.match(data, _HEADER.size))


def _is_entry(data: memoryview) -> bool:
    with contextlib.suppress(DamageError):
        return bool(_ENTRY_START.match(data) and _entry(data, ""))
    return False


def length(data: memoryview) -> int:
    """Of the fatbin that `data` starts with."""
    if len(data) < _HEADER.size:
        raise DamageError("its fatbin header is cut short")
    version, header_size, body_size = _HEADER.unpack_from(data)
    if (version, header_size) != (1, _HEADER.size):
        raise DamageError(f"its fatbin header has version {version} and size {header_size}")
    if body_size > len(data) - header_size:
        raise DamageError(
            f"its fatbin claims {body_size:,} bytes, and {len(data) - header_size:,} are left"
        )
    if _is_entry(data[header_size + body_size :]):
        raise DamageError(f"its fatbin claims {body_size:,} bytes, and has more entries")
    return int(header_size + body_size)


def entries(
    fatbin: memoryview, label: str, base: int
) -> Iterator[Payload | tuple[str, str] | None]:
    """Each entry, or else its origin and what is wrong. `base` is the fatbin's file offset.

    None stands for packed data that looked like an entry, met while searching for the next.
    """
    at, searching = _HEADER.size, False
    while at < len(fatbin):
        origin = f"{label}@{base + at:#x}"
        try:
            payload, size = _entry(fatbin[at:], origin)
        except DamageError as damage:
            yield None if searching else (origin, str(damage))
            searching = True
            following = _ENTRY_START.search(fatbin, at + 8)
            at = following.start() if following else len(fatbin)
        else:
            yield payload
            at, searching = at + size, False


def _entry(data: memoryview, origin: str) -> tuple[Payload, int]:
    if len(data) < _ENTRY.size:
        raise DamageError("its fatbin entry is cut short")
    kind, start, padded, packed, sm, name_at, name_size, flags, size = _ENTRY.unpack_from(data)
    if start < _ENTRY.size or start + padded > len(data):
        raise DamageError(
            f"its fatbin entry claims {start:,} + {padded:,} bytes, and {len(data):,} are left"
        )
    codec = Codec.ZSTD if flags & _ZSTD else Codec.LZ4 if flags & _LZ4 else Codec.NONE
    kind = _KINDS.get(kind, Kind.OTHER)
    if codec is Codec.NONE:
        packed = size = padded
    elif kind is Kind.CUBIN and not 0 <= padded - packed < _MOST_PADDING:
        raise DamageError(f"its fatbin entry has {packed:,} packed bytes in a room of {padded:,}")
    if 0 < name_size <= min(start - name_at, _LONGEST_NAME):
        name = bytes(data[name_at : name_at + name_size]).decode(errors="replace")
        origin += f" ({PureWindowsPath(name.strip(chr(0)).strip()).name})"
    target = Target(sm, "a" if flags & _A_SUFFIX else "f" if flags & _F_SUFFIX else "")
    return Payload(kind, origin, target, data[start : start + packed], codec, size), start + padded
