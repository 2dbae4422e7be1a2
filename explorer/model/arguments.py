"""Packing a launch's arguments by the kernel's own parameter layout."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explorer.errors import ExplorerError, shortened
from explorer.model.image import BaseCode
from explorer.model.launch import Buffer, Launch

POINTER_BYTES = 8

_FLOAT_TYPE = re.compile(r"float|double|__half")
_INTEGER_TYPE = re.compile(r"((un)?signed|char|short|int|long|bool|__int128| )+")


@dataclass(frozen=True)
class ArrayArgument:
    position: int
    offset: int  # where its device address belongs
    array: Buffer | NDArray[Any]


@dataclass(frozen=True)
class Arguments:
    packed: bytes  # with zeros in place of the arrays' addresses
    offsets: tuple[int, ...]  # of each argument
    arrays: tuple[ArrayArgument, ...]


def pack_arguments(kernel: BaseCode, launch: Launch) -> Arguments | None:
    """None if the kernel takes arguments and the launch leaves them all out."""
    params, name = kernel.entry.params, shortened(kernel.name)
    if params and not launch.args:
        return None
    if len(launch.args) != len(params):
        sizes = f" (of {', '.join(str(param.size) for param in params)} bytes)" if params else ""
        raise ExplorerError(
            f"{name} takes {len(params)} arguments{sizes}, and the launch has {len(launch.args)}."
        )
    types = parameter_types(kernel.demangled)
    if len(types) != len(params):
        types = [""] * len(params)
    packed = bytearray(kernel.entry.param_bytes)
    arrays = []
    for position, (value, (offset, size)) in enumerate(zip(launch.args, params, strict=True)):
        try:
            if isinstance(value, Buffer | np.ndarray):
                _check_array(value, size, types[position])
                arrays.append(ArrayArgument(position, offset, value))
            else:
                packed[offset : offset + size] = _scalar_bytes(value, size, types[position])
        except ExplorerError as error:
            raise ExplorerError(f"args[{position}] of {name} {error}") from None
    return Arguments(bytes(packed), tuple(param.offset for param in params), tuple(arrays))


def parameter_types(demangled: str) -> list[str]:
    """The types in a C++ signature. The cubin itself records only sizes."""
    if not demangled.endswith(")"):
        return []
    types, depth, end = [], 0, len(demangled) - 1
    for at in reversed(range(len(demangled))):
        character = demangled[at]
        depth += (character in ")>]}") - (character in "(<[{")
        if depth == 0 or (depth == 1 and character == ","):
            types.append(demangled[at + 1 : end].strip())
            end = at
        if depth == 0:
            break
    return [name for name in reversed(types) if name]


def _check_array(value: Buffer | NDArray[Any], size: int, type_name: str) -> None:
    if size != POINTER_BYTES or _kind(type_name) in ("f", "i"):
        raise ExplorerError(f"is {type_name or f'a value of {size} bytes'}, not an array.")
    if value.dtype.hasobject:
        raise ExplorerError("is an array of Python objects. Give it a numeric dtype.")


def _scalar_bytes(value: Any, size: int, type_name: str) -> bytes:
    kind = _kind(type_name)
    if not isinstance(value, int | float | np.number | np.bool_ | np.void):
        raise ExplorerError(
            f"is a {type(value).__name__}. Pass a number, a numpy array or an ex.Buffer."
        )
    if kind == "*":
        if not (isinstance(value, int) and value == 0):
            raise ExplorerError(f"is {type_name}. Pass an array, an ex.Buffer, or 0 for null.")
        return bytes(size)
    if isinstance(value, np.generic):
        if kind and isinstance(value, np.integer | np.floating | np.bool_):
            value = value.item()
        elif value.nbytes == size:
            return value.tobytes()
        else:
            raise ExplorerError(f"takes {size} bytes, and a {value.dtype} has {value.nbytes}.")
    if kind == "f" or (isinstance(value, float) and not kind):
        if size not in (2, 4, 8):
            raise ExplorerError(f"takes {size} bytes, which no float has. Pass a numpy scalar.")
        return np.array(value, f"<f{size}").tobytes()
    if isinstance(value, float):
        raise ExplorerError(f"is {type_name}, and {value!r} is not an integer.")
    if not -(2 ** (8 * size - 1)) <= value < 2 ** (8 * size):
        raise ExplorerError(f"takes {size} bytes, too few for {value}.")
    return int(value).to_bytes(size, "little", signed=value < 0)


def _kind(type_name: str) -> str:
    """Gives "*" for a pointer, "f" for a float, "i" for an integer, and "" if it is not known."""
    if type_name.endswith(("*", "* restrict")):
        return "*"
    if _FLOAT_TYPE.fullmatch(type_name):
        return "f"
    return "i" if _INTEGER_TYPE.fullmatch(type_name) else ""
