"""Analyses of a kernel as compiled are made once, and shared by all its patches."""

import functools
from collections.abc import Callable
from typing import TypeVar, cast

from explorer.model.image import BaseCode

_Result = TypeVar("_Result")


def per_kernel(analyse: Callable[[BaseCode], _Result]) -> Callable[[BaseCode], _Result]:
    @functools.wraps(analyse)
    def remembered(kernel: BaseCode) -> _Result:
        if analyse not in kernel.analyses:
            kernel.analyses[analyse] = analyse(kernel)
        return cast(_Result, kernel.analyses[analyse])

    return remembered
