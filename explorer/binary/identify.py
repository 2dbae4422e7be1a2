"""Telling a cubin from the files that people mistake for one."""

import re

from explorer.binary import elf

_EM_CUDA = (190).to_bytes(2, "little")
_ELF64_LITTLE_ENDIAN = b"\x02\x01"
_FATBIN_MAGIC = (0xBA55ED50).to_bytes(4, "little")

_EXTRACT = "Extract its cubins with `cuobjdump -xelf all FILE`, and load one of those."
_COMPILE = "Make a cubin with `nvcc -cubin -lineinfo -arch=sm_XX FILE`, and load that."


def why_not_a_cubin(data: bytes) -> str | None:
    """The rest of a sentence that starts with the file's name, or None for a cubin."""
    if not data:
        return f"is empty. {_COMPILE}"
    if data.startswith(elf.MAGIC):
        machine = data[18:20]
        if len(machine) == 2 and machine != _EM_CUDA:
            return f"is a host program, library or object, not a cubin. {_EXTRACT}"
        if len(machine) == 2 and data[4:6] != _ELF64_LITTLE_ENDIAN:
            return f"is not a 64-bit little-endian cubin. {_COMPILE}"
        return None
    if data.startswith(_FATBIN_MAGIC):
        return f"is a fatbin, not a cubin. {_EXTRACT}"
    if data.startswith(b"!<arch>"):
        return f"is a static library, not a cubin. {_EXTRACT}"
    start = data[:65536]
    if re.search(rb"^\s*\.target\s+sm_", start, re.MULTILINE):
        return f"is PTX, not a cubin. {_COMPILE}"
    if b"__global__" in start:
        return f"is CUDA source, not a cubin. {_COMPILE}"
    return f"is not a cubin: it starts with {data[:8]!r}, not with an ELF header. {_COMPILE}"
