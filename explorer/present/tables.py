"""Kernels and libraries as DataFrames."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from explorer.arch.opcodes import UNIT_OF
from explorer.model.code import Code
from explorer.model.image import BaseCode
from explorer.sass.control import INSTRUCTION_BYTES, NO_BARRIER, Packed, column

_KERNEL_COLUMNS = {
    "name": "string",
    "demangled": "string",
    "arch": "string",
    "instructions": "Int64",
    "registers": "Int64",
    "shared": "Int64",
    "stack": "Int64",
    "mean_stall": "float64",
}


def instruction_table(code: Code) -> pd.DataFrame:
    base, controls = code.base, code.controls()
    places = base.source.places
    # Index -1, which means no place, picks the None at the end.
    files = np.array([*(place.file for place in places), None], object)[base.source.place_of_row]
    lines = np.array([*(place.line for place in places), None], object)[base.source.place_of_row]
    return pd.DataFrame(
        {
            "offset": np.arange(len(base)) * INSTRUCTION_BYTES,
            "text": code.texts(),
            "opcode": base.opcodes,
            "unit": pd.array([UNIT_OF.get(opcode) for opcode in base.opcodes], "string"),
            "stall": column(controls, "stall"),
            "yields": column(controls, "yields") == 0,
            "write_barrier": _barriers(controls, "write_barrier"),
            "read_barrier": _barriers(controls, "read_barrier"),
            "wait_mask": column(controls, "wait_mask"),
            "reuse": column(controls, "reuse"),
            "file": pd.array(files, "string"),
            "line": pd.array(lines, "Int64"),
        }
    )


def kernel_table(kernels: Sequence[BaseCode]) -> pd.DataFrame:
    rows = [
        (
            kernel.name,
            kernel.demangled,
            str(kernel.target),
            len(kernel) if kernel.decodable else None,
            kernel.resources.registers,
            kernel.resources.shared,
            kernel.resources.stack,
            column(kernel.controls, "stall").mean() if kernel.decodable else None,
        )
        for kernel in kernels
    ]
    return pd.DataFrame(rows, columns=list(_KERNEL_COLUMNS)).astype(_KERNEL_COLUMNS)


def _barriers(controls: Packed, field: str) -> pd.arrays.IntegerArray:
    values = column(controls, field)
    return pd.arrays.IntegerArray(values, mask=values == NO_BARRIER)
