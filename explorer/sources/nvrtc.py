"""CUDA C++ through NVRTC. cuda.core's wrapper would not pass a user's options on as they are."""

import codecs
import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from explorer.arch.targets import Target
from explorer.sources.outcome import MissingCompilerError, Outcome, log_text
from explorer.sources.text import SourceText

# With a driver present NVRTC would start CUDA in this process to reach its cache, and a hit has
# no log.
_FIRST_VERSION_WITH_A_CACHE = (12, 9)
# nvcc's options that NVRTC refuses, and that concern only host code.
_HOST_OPTION = re.compile(
    r"-O\d|-g|(-Xcompiler|--compiler-options)=.*|--?expt-relaxed-constexpr|"
    r"--?(expt-)?extended-lambda"
)
_FAULT_ON_FIRST_LINE = re.compile(r"^(.+)\(1\): error: unrecognized token", re.MULTILINE)


def version() -> tuple[int, int]:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise MissingCompilerError(missing_library("NVRTC", "nvidia-cuda-nvrtc", error)) from None
    return major, minor


def supported_targets() -> str:
    from cuda.bindings import nvrtc

    return ", ".join(f"sm_{sm}" for sm in nvrtc.nvrtcGetSupportedArchs()[1])


def missing_library(name: str, wheel: str, error: Exception) -> str:
    return (
        f"{name} could not be loaded ({str(error).splitlines()[0][:200]}). Run `pip install "
        f"{wheel}`, or `pip install {wheel}-cu12` if cuda-bindings is version 12."
    )


def _header_folders(major: int) -> list[str]:
    from importlib.metadata import PackageNotFoundError, distribution

    from cuda.pathfinder import find_nvidia_header_directory

    folders = list(filter(None, map(find_nvidia_header_directory, ("cudart", "cccl"))))
    if major == 12:  # a framework loaded its own NVRTC, which cannot read all of 13's headers
        with contextlib.suppress(PackageNotFoundError):
            wheel = distribution("nvidia-cuda-runtime-cu12")
            folders.insert(0, str(wheel.locate_file("nvidia/cuda_runtime/include")))
    return list(dict.fromkeys(folders))


def compile_cuda(
    source: SourceText, target: Target, options: Sequence[str], instances: Sequence[str]
) -> Outcome:
    release = version()
    options = (
        f"-arch={target}",
        *(["--no-cache"] if release >= _FIRST_VERSION_WITH_A_CACHE else []),
        f"-I{source.folder}",
        *(option for option in options if not _HOST_OPTION.fullmatch(option)),
        *(f"-I{folder}" for folder in _header_folders(release[0])),
    )
    headers: dict[Path, bytes] = {}
    while True:
        cubin, log, names = _compile(source, options, instances, headers)
        marked = {} if cubin is not None else _headers_with_a_bom(log)
        if marked.keys() <= headers.keys():
            return Outcome("NVRTC {}.{}".format(*release), options, log, cubin, names)
        headers |= marked


def _headers_with_a_bom(log: str) -> dict[Path, bytes]:
    """NVRTC refuses these. Gives them without the mark, to be passed from memory instead."""
    headers = {}
    for path in {Path(name).absolute() for name in _FAULT_ON_FIRST_LINE.findall(log)}:
        with contextlib.suppress(OSError):
            if (data := path.read_bytes()).startswith(codecs.BOM_UTF8):
                headers[path] = b'#line 1 "%s"\n%s' % (bytes(path), data[len(codecs.BOM_UTF8) :])
    return headers


def _compile(
    source: SourceText, options: Sequence[str], instances: Sequence[str], headers: dict[Path, bytes]
) -> tuple[bytes | None, str, tuple[str, ...]]:
    from cuda.bindings import nvrtc

    # A header in memory is found by its spelling in the #include, which is some end of its path.
    spelled = {
        bytes(Path(*path.parts[start:])): text
        for path, text in headers.items()
        for start in range(len(path.parts))
    }
    _, program = nvrtc.nvrtcCreateProgram(
        source.text.encode(),
        source.file_name.encode(),
        len(spelled),
        [*spelled.values()],
        [*spelled],
    )
    try:
        for instance in instances:
            nvrtc.nvrtcAddNameExpression(program, instance.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [*map(os.fsencode, options)])
        log = log_text(_output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
        if status:
            return None, log or status.name, ()
        names = (nvrtc.nvrtcGetLoweredName(program, each.encode())[1] for each in instances)
        cubin = _output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        return cubin, log, tuple(name.decode() for name in names)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _output(program: object, get_size: Any, get: Any) -> bytes:
    data = bytearray(get_size(program)[1] or 0)
    if data:
        get(program, data)
    return bytes(data)
