"""What NVIDIA's own tools say of a cubin, for the tests and checks to compare with."""

import re
import subprocess
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from cuda.pathfinder import find_nvidia_binary_utility

_INSTRUCTION = re.compile(
    r"(?:/\*[0-9a-f]+\*/\s+(.*?)\s*;\s*)?/\* 0x([0-9a-f]{16}) \*/\s*/\* 0x([0-9a-f]{16}) \*/"
)


class Instruction(NamedTuple):
    offset: int
    text: str
    word: int


def run(tool: str, *arguments: str | Path, cwd: Path | None = None) -> str:
    program = find_nvidia_binary_utility(tool)
    if program is None:
        raise RuntimeError(f"{tool} is missing; it comes with `pip install '.[test]'`.")
    done = subprocess.run(
        [program, *arguments], cwd=cwd, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{tool} failed: {done.stderr[:1000]}")
    return done.stdout


def installed_file(package: str, pattern: str) -> Path:
    files = distribution(package).files or []
    return next(Path(str(file.locate())) for file in files if file.match(pattern))


def extract_cubins(library: Path, folder: Path) -> list[Path]:
    run("cuobjdump", "-xelf", "all", library.resolve(), cwd=folder)
    return sorted(folder.glob("*.cubin"))


def listings(cubin: Path) -> dict[str, list[Instruction]]:
    """`cuobjdump -sass`, by function. For a few instructions it prints only the encoding."""
    return {
        function.split()[0]: [
            Instruction(16 * row, text or "UNDISCLOSED", int(high + low, 16))
            for row, (text, low, high) in enumerate(_INSTRUCTION.findall(function))
        ]
        for function in run("cuobjdump", "-sass", cubin).split("Function : ")[1:]
    }


def resource_usage(cubin: Path) -> dict[str, dict[str, str]]:
    """`cuobjdump -res-usage`, by function."""
    report = run("cuobjdump", "-res-usage", cubin)
    return {
        name: dict(item.split(":") for item in figures.split())
        for name, figures in re.findall(r"Function (\S+):\n(.*)", report)
    }
