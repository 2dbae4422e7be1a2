"""PTX through nvJitLink."""

from collections.abc import Sequence
from typing import Any

from explorer.arch.targets import Target
from explorer.sources.nvrtc import missing_library
from explorer.sources.outcome import MissingCompilerError, Outcome, log_text
from explorer.sources.text import SourceText

_SPELLINGS = {"-ptxas-options": "-Xptxas", "-generate-line-info": "-lineinfo", "-G": "-g"}


def version() -> tuple[int, int]:
    try:
        from cuda.bindings import nvjitlink

        major, minor = nvjitlink.version()
    except (ImportError, RuntimeError) as error:
        message = missing_library("nvJitLink", "nvidia-nvjitlink", error)
        raise MissingCompilerError(message) from None
    return major, minor


def compile_ptx(source: SourceText, target: Target, options: Sequence[str]) -> Outcome:
    compiler = "nvJitLink {}.{}".format(*version())
    from cuda.bindings import nvjitlink

    options = (f"-arch={target}", "-no-cache", *_respelled(options))
    try:
        linker = nvjitlink.create(len(options), list(options))
    except nvjitlink.nvJitLinkError as error:
        return Outcome(compiler, options, f"{error}, given {' '.join(options)}", None)
    ptx = source.text.encode("ascii", errors="replace")  # ptxas refuses the rest, even in comments
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx, len(ptx), source.label)
        nvjitlink.complete(linker)
    except nvjitlink.nvJitLinkError as error:
        log = _output(linker, nvjitlink.get_error_log_size, nvjitlink.get_error_log)
        return Outcome(compiler, options, log_text(log) or str(error), None)
    else:
        log = _output(linker, nvjitlink.get_info_log_size, nvjitlink.get_info_log)
        cubin = _output(linker, nvjitlink.get_linked_cubin_size, nvjitlink.get_linked_cubin)
        return Outcome(compiler, options, log_text(log), cubin)
    finally:
        nvjitlink.destroy(linker)


def _respelled(options: Sequence[str]) -> list[str]:
    """nvcc's spellings as nvJitLink's, which have one dash and one value."""
    result = []
    for word in options:
        name, equals, value = word.partition("=")
        name = name[1:] if name.startswith("--") else name
        name = _SPELLINGS.get(name, name)
        result += [f"{name}{equals}{each}" for each in value.split(",")]
    return result


def _output(linker: int, get_size: Any, get: Any) -> bytes:
    data = bytearray(get_size(linker))
    if data:
        get(linker, data)
    return bytes(data)
