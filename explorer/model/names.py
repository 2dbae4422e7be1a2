"""Kernel names."""

import contextlib
import functools
import re

import pycxxfilt

# Back references let a short name stand for an enormous one, and nesting uses the C stack.
_LONGEST_NAME_TO_DEMANGLE = 2**14
# Under -rdc a static kernel is named after its file: this, so many characters, "_", its own name.
_STATIC_PREFIX = re.compile(r"__nv_static_([0-9]{1,4})_")


@functools.lru_cache(2**15)  # a library repeats each name for every target
def demangled(name: str) -> str:
    if static := _STATIC_PREFIX.match(name):
        own = name[static.end() + int(static[1]) + 1 :]
        return demangled(own) if own.startswith("_Z") else name
    # The demangler also reads bare types, and would turn a C kernel named "f" into "float".
    if name.startswith("_Z") and len(name) <= _LONGEST_NAME_TO_DEMANGLE:
        with contextlib.suppress(ValueError):
            return pycxxfilt.demangle(name) or name
    return name


def has_part(name: str, part: str) -> bool:
    return part in name or part in demangled(name)


def short_forms(name: str) -> tuple[str, str]:
    """`scale<float>` and `scale`, of `void scale<float>(float*)`."""
    full = demangled(name).removeprefix("void ")
    depth = 0
    for bracket in reversed(list(re.finditer(r"[()]", full))):
        depth += 1 if bracket[0] == ")" else -1
        if depth == 0:
            full = full[: bracket.start()]
            break
    return full, full.partition("<")[0]
