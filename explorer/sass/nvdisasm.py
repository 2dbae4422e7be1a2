"""Finding and running NVIDIA's disassembler.

It is given raw instruction words, never the ELF. The text is then what `cuobjdump -sass` prints,
the cost does not depend on the size of the cubin, and one bad kernel cannot hide the others.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from explorer.arch.targets import Target
from explorer.errors import ExplorerError
from explorer.sass.control import INSTRUCTION_BYTES, Words

PATH_VARIABLE = "CUBIN_EXPLORER_NVDISASM"
# The text of an instruction that nvdisasm accepts and leaves out. cuBLASLt has some on sm_75.
UNDISCLOSED = "UNDISCLOSED"

# Code is placed at an address that no constant will resemble, so that branch targets can be
# recognised and made relative to their own kernel.
_BASE = 0x5D3A_8000_0000
_CODE_ADDRESS = re.compile(r"0x5d3a[0-9a-f]{8}\b")
_INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]+)\*/ +([^;\s][^;\n]*);", re.MULTILINE)
_ERROR_ADDRESS = re.compile(r"at address (0x[0-9a-f]+)")


class RejectedError(ExplorerError):
    """nvdisasm found illegal instructions, and then prints none of the others."""

    def __init__(self, target: Target, rows: set[int]) -> None:
        super().__init__(
            f"nvdisasm rejects the instruction at {min(rows) * INSTRUCTION_BYTES:#06x} as illegal "
            f"on {target}. The cubin is damaged, or newer than nvdisasm: build it again, or run "
            "`pip install -U nvidia-cuda-nvdisasm`."
        )
        self.rows = rows


def find_nvdisasm() -> str:
    if chosen := os.environ.get(PATH_VARIABLE):
        if found := shutil.which(chosen):
            return found
        raise ExplorerError(
            f"{PATH_VARIABLE} is {chosen!r}, which is not a program. "
            "Set it to the path of nvdisasm, or unset it to use the installed one."
        )
    from cuda.pathfinder import find_nvidia_binary_utility

    if found := find_nvidia_binary_utility("nvdisasm") or shutil.which("nvdisasm"):
        return found
    raise ExplorerError(
        "nvdisasm was not found. Install it with `pip install nvidia-cuda-nvdisasm` and restart "
        f"Python, or set {PATH_VARIABLE} to its path."
    )


def disassemble(kernels: Sequence[Words], target: Target) -> list[tuple[str, ...]]:
    """The text of each instruction of each kernel, in one run, which takes 0.3 s to start."""
    words = np.concatenate(kernels)
    printed = {_row(at): text.rstrip() for at, text in _INSTRUCTION.findall(_run(words, target))}
    if not printed:
        raise ExplorerError(
            f"{find_nvdisasm()} printed no instructions. Check that it is NVIDIA's nvdisasm, "
            "or run `pip install -U nvidia-cuda-nvdisasm`."
        )
    texts = [printed.get(row, UNDISCLOSED) for row in range(len(words))]
    listings = []
    start = 0
    for kernel in kernels:
        listings.append(_rebased(texts[start : start + len(kernel)], start))
        start += len(kernel)
    return listings


def _row(address: str) -> int:
    return (int(address, 16) - _BASE) // INSTRUCTION_BYTES


def _rebased(texts: list[str], first_row: int) -> tuple[str, ...]:
    origin = _BASE + first_row * INSTRUCTION_BYTES
    joined = _CODE_ADDRESS.sub(lambda found: hex(int(found[0], 16) - origin), "\n".join(texts))
    return tuple(joined.split("\n"))


def _run(words: Words, target: Target) -> str:
    program = find_nvdisasm()
    try:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "code.bin")
            file.write_bytes(words.tobytes())
            done = subprocess.run(
                [program, "-b", f"SM{target.sm}{target.suffix}", "-base", hex(_BASE), file],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
    except OSError as error:
        raise ExplorerError(
            f"nvdisasm ({program}) could not be run: {error.strerror}. Install it again with "
            f"`pip install --force-reinstall nvidia-cuda-nvdisasm`, or set {PATH_VARIABLE}."
        ) from None
    if done.returncode == 0:
        return done.stdout
    if addresses := _ERROR_ADDRESS.findall(done.stderr):
        raise RejectedError(target, set(map(_row, addresses)))
    if "is not defined for option" in done.stderr:
        way_out = (
            f"Install nvdisasm 12 (conda-forge's cuda-nvdisasm=12) and set {PATH_VARIABLE} to it."
            if target.sm < 75
            else "Run `pip install -U nvidia-cuda-nvdisasm`."
        )
        raise ExplorerError(f"This nvdisasm ({program}) cannot read {target}. {way_out}")
    raise ExplorerError(
        f"nvdisasm ({program}) failed with status {done.returncode}: {done.stderr.strip()[:400]}\n"
        f"Run `pip install -U nvidia-cuda-nvdisasm`, or set {PATH_VARIABLE} to one that works."
    )
