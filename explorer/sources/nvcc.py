"""CUDA C++ through nvcc, which also takes host code and the standard headers."""

import codecs
import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from explorer.arch.targets import Target
from explorer.errors import ExplorerError
from explorer.sources.outcome import MissingCompilerError, Outcome, log_text
from explorer.sources.text import SourceText

PATH_VARIABLE = "CUBIN_EXPLORER_NVCC"

# nvcc hands paths to a shell in double quotes, and splits some at commas.
_UNSAFE_IN_PATH = re.compile(r'[$`"\\,\n]')


def find_nvcc() -> str:
    if chosen := os.environ.get(PATH_VARIABLE):
        if found := shutil.which(chosen):
            return found
        raise MissingCompilerError(f"{PATH_VARIABLE} is {chosen!r}, which is not a program.")
    from cuda.pathfinder import find_nvidia_binary_utility

    if found := shutil.which("nvcc") or find_nvidia_binary_utility("nvcc"):
        return found
    raise MissingCompilerError(
        "nvcc was not found. Install g++ and `pip install nvidia-cuda-nvcc`, put a toolkit's nvcc "
        f"on PATH, or set {PATH_VARIABLE}."
    )


def version(program: str) -> str:
    found = re.search(r"release (\d+\.\d+)", _run([program, "--version"])[1])
    return found[1] if found else "of an unknown version"


def compile_cuda(
    source: SourceText, target: Target, options: Sequence[str], instances: Sequence[str]
) -> Outcome:
    program = find_nvcc()
    options = ("-cubin", f"-arch={target}", *options)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        cubin = scratch / "out.cubin"
        inputs = _inputs(source, instances, scratch)
        succeeded, log = _run([program, *inputs, *options, "-o", str(cubin)], scratch)
        made = cubin.read_bytes() if succeeded and cubin.exists() else None
    return Outcome(f"nvcc {version(program)}", options, log, made)


def _inputs(source: SourceText, instances: Sequence[str], scratch: Path) -> list[str]:
    """The file itself where possible, as names in an anonymous namespace depend on its path."""
    if source.path and not instances and _can_read(source.path):
        return ["-x", "cu", str(source.path)]
    folder, copy = source.folder, scratch / "source.cu"
    if _UNSAFE_IN_PATH.search(str(folder)):
        (folder := scratch / "include").symlink_to(source.folder)
    uses = "".join(
        f"void *cubin_explorer_instance_{number} = (void *){instance.lstrip('&')};\n"
        for number, instance in enumerate(instances)
    )
    text = f'#line 1 "{source.file_name}"\n{source.text}\n#line 1 "instantiate"\n{uses}'
    copy.write_text(text, "utf-8", "replace")
    return [f"-I{folder}", str(copy)]


def _can_read(path: Path) -> bool:
    utf16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return not _UNSAFE_IN_PATH.search(str(path)) and not path.read_bytes().startswith(utf16)


def _run(command: list[str], scratch: Path | None = None) -> tuple[bool, str]:
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | ({"TMPDIR": str(scratch)} if scratch else {}),
            start_new_session=True,
        )
    except OSError as error:
        raise ExplorerError(f"nvcc ({command[0]}) could not be run: {error.strerror}.") from None
    with process:
        try:
            output, _ = process.communicate()
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with the tools that it started
            raise
    return process.returncode == 0, log_text(output)
