"""One cubin or module of PTX, as it lies in its container."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from explorer.arch.targets import Target
from explorer.binary import compression
from explorer.binary.compression import Codec
from explorer.binary.elf import DamageError, Data
from explorer.binary.limits import LARGEST_UNPACKED


class Kind(IntEnum):
    """As a fatbin numbers them."""

    OTHER = 0
    PTX = 1
    CUBIN = 2
    LTO_IR = 8


@dataclass(frozen=True, eq=False)
class Payload:
    kind: Kind
    origin: str  # where it lies, such as "libk.a:k.o@0x5a0"
    target: Target  # as far as its container tells: the suffix may be missing
    packed: Data
    codec: Codec
    size: int  # unpacked
    exact: bool = True  # else `size` is an upper bound
    file: Path | None = None  # that holds it
    fatbin: str | None = None  # where its fatbin lies; the entries of one are the same module

    @property
    def module(self) -> str:
        return self.fatbin or self.origin

    def __post_init__(self) -> None:
        if self.kind in (Kind.CUBIN, Kind.PTX) and self.codec is not Codec.NONE:
            check_size(self.size)

    def unpack(self) -> Data:
        return compression.unpack(self.packed, self.codec, self.size, self.exact)


def check_size(size: int) -> None:
    if size > LARGEST_UNPACKED:
        raise DamageError(
            f"it would unpack to {size:,} bytes, and the limit is {LARGEST_UNPACKED:,}"
        )
