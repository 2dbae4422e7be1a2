"""CUDA C++ through NVRTC. cuda.core's wrapper would not pass a user's options on as they are."""

import re
from collections.abc import Sequence
from typing import Any

from explorer.arch.targets import Target
from explorer.sources.outcome import MissingCompilerError, Outcome, log_text
from explorer.sources.text import SourceText

# With a driver present NVRTC would start CUDA in this process to reach its cache, and a hit has
# no log.
_FIRST_VERSION_WITH_A_CACHE = (12, 9)
_HOST_OPTIMISATION = re.compile(r"-O\d")  # nvcc takes it for host code alone; NVRTC refuses it


def version() -> tuple[int, int]:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise MissingCompilerError(missing_library("NVRTC", "nvidia-cuda-nvrtc", error)) from None
    return major, minor


def missing_library(name: str, wheel: str, error: Exception) -> str:
    return (
        f"{name} could not be loaded ({str(error).splitlines()[0][:200]}). Run `pip install "
        f"{wheel}`, or `pip install {wheel}-cu12` if cuda-bindings is version 12."
    )


def header_folders() -> list[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    return list(dict.fromkeys(filter(None, map(find_nvidia_header_directory, ("cudart", "cccl")))))


def compile_cuda(
    source: SourceText, target: Target, options: Sequence[str], instances: Sequence[str]
) -> Outcome:
    release = version()
    from cuda.bindings import nvrtc

    options = (
        f"-arch={target}",
        *(["--no-cache"] if release >= _FIRST_VERSION_WITH_A_CACHE else []),
        f"-I{source.folder}",
        *(option for option in options if not _HOST_OPTIMISATION.fullmatch(option)),
        *(f"-I{folder}" for folder in header_folders()),
    )
    name = source.file_name.encode()
    _, program = nvrtc.nvrtcCreateProgram(source.text.encode(), name, 0, [], [])
    try:
        for instance in instances:
            nvrtc.nvrtcAddNameExpression(program, instance.encode())
        encoded = [option.encode(errors="surrogateescape") for option in options]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        log = log_text(_output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
        cubin = None if status else _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return Outcome(
        "NVRTC {}.{}".format(*release), options, log or status.name * bool(status), cubin
    )


def _output(program: object, get_size: Any, get: Any) -> bytes:
    data = bytearray(get_size(program)[1] or 0)
    if data:
        get(program, data)
    return bytes(data)
