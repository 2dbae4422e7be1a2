"""Packing a launch's arguments by the kernel's own parameter layout."""

import re
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from explorer.errors import ExplorerError, shortened
from explorer.model.image import BaseCode
from explorer.model.launch import Buffer, Launch

POINTER_BYTES = 8

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}
_FLOAT_TYPE = re.compile(r"float|double|__half")
_INTEGER_TYPE = re.compile(r"((un)?signed|char|short|int|long|bool|__int128| )+")


@dataclass(frozen=True)
class ArrayArgument:
    position: int  # among the arguments; of its first use, if one numpy array is given twice
    offset: int  # where its device address belongs
    array: Buffer | NDArray[Any]


@dataclass(frozen=True)
class Arguments:
    packed: bytes  # with zeros in place of the arrays' addresses
    offsets: tuple[int, ...]  # of each argument
    arrays: tuple[ArrayArgument, ...]
    guessed: tuple[str, ...]  # each number that was packed by its Python type, such as "int32 7"

    @property
    def allocations(self) -> dict[int, Buffer | NDArray[Any]]:
        return {each.position: each.array for each in self.arrays}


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
    arrays, guessed = [], []
    first_use: dict[int, int] = {}
    for position, (value, (offset, size)) in enumerate(zip(launch.args, params, strict=True)):
        try:
            if isinstance(value, Buffer | np.ndarray):
                _check_array(value, size, types[position])
                shared = isinstance(value, np.ndarray)  # a Buffer is only a description
                first = first_use.setdefault(id(value), position) if shared else position
                arrays.append(ArrayArgument(first, offset, value))
            else:
                packed[offset : offset + size] = _scalar_bytes(value, size, types[position])
                if not _kind(types[position]) and not isinstance(value, np.void):
                    kind = "float" if isinstance(value, float | np.floating) else "int"
                    guessed.append(f"{kind}{8 * size} {value}")
        except ExplorerError as error:
            raise ExplorerError(f"args[{position}] of {name} {error}") from None
    offsets = tuple(param.offset for param in params)
    return Arguments(bytes(packed), offsets, tuple(arrays), tuple(guessed))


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
    if isinstance(value, np.integer | np.floating | np.bool_):
        value = value.item()
    if isinstance(value, np.generic):
        if value.nbytes != size:
            raise ExplorerError(f"takes {size} bytes, and a {value.dtype} has {value.nbytes}.")
        return value.tobytes()
    is_float = kind == "f" or (isinstance(value, float) and not kind)
    if size not in (_FLOAT_FORMATS if is_float else (1, 2, 4, 8)) and kind != "i":
        raise ExplorerError(f"takes {size} bytes. Pass a numpy structured scalar of that size.")
    if isinstance(value, float) and not is_float:
        raise ExplorerError(f"is {type_name}, and {value!r} is not an integer.")
    try:
        if is_float:
            return struct.pack(_FLOAT_FORMATS[size], float(value))
        signed = value < 0 or (kind == "i" and "unsigned" not in type_name)
        return int(value).to_bytes(size, "little", signed=signed)
    except OverflowError:
        raise ExplorerError(f"is {type_name or f'{size} bytes'}, too small for {value}.") from None


def _kind(type_name: str) -> str:
    """Gives "*" for a pointer, "f" for a float, "i" for an integer, and "" if it is not known."""
    if type_name.endswith(("*", "* restrict")):
        return "*"
    if _FLOAT_TYPE.fullmatch(type_name):
        return "f"
    return "i" if _INTEGER_TYPE.fullmatch(type_name) else ""
