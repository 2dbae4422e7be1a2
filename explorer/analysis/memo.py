"""Analyses of a kernel as compiled are made once, and shared by all its patches."""

import functools
from collections.abc import Callable
from typing import TypeVar, cast

from explorer.model.code import Code
from explorer.model.image import BaseCode

_Result = TypeVar("_Result")


def per_kernel(analyse: Callable[[BaseCode], _Result]) -> Callable[[BaseCode], _Result]:
    @functools.wraps(analyse)
    def remembered(kernel: BaseCode) -> _Result:
        if analyse not in kernel.analyses:
            kernel.analyses[analyse] = analyse(kernel)
        return cast(_Result, kernel.analyses[analyse])

    return remembered


def per_patch(analyse: Callable[[Code], _Result]) -> Callable[[Code], _Result]:
    """Only the latest patch's is kept, as a history holds many."""

    @functools.wraps(analyse)
    def remembered(code: Code) -> _Result:
        patch, result = cast(tuple[object, _Result], code.base.analyses.get(analyse, (None, None)))
        if patch is not code.patch:
            result = analyse(code)
            code.base.analyses[analyse] = code.patch, result
        return result

    return remembered
