"""Lining up two listings on their opcodes."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

GAP = -1
Lines: TypeAlias = NDArray[np.int32]  # a line of a listing, by the row that each side has on it


def lines_of(sides: Sequence[Sequence[str]]) -> Lines:
    """The lines of a listing of one or two sequences of opcodes."""
    if len(sides) == 1:
        return np.arange(len(sides[0]), dtype=np.int32).reshape(-1, 1)
    return np.array(align(*sides), np.int32)


def align(left: Sequence[str], right: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of rows to show side by side, with `GAP` where one side has none.

    As many equal opcodes as possible are paired. What lies between them shares lines.
    """
    from rapidfuzz.distance import Indel  # slow to import, and one kernel does not need it

    numbers = {opcode: number for number, opcode in enumerate({*left, *right})}
    runs = Indel.editops([numbers[op] for op in left], [numbers[op] for op in right])
    pairs: list[tuple[int, int]] = []
    left_done = right_done = 0
    for run in runs.as_matching_blocks():  # the last is empty and lies at both ends
        pairs += zip_longest(range(left_done, run.a), range(right_done, run.b), fillvalue=GAP)
        left_done, right_done = run.a + run.size, run.b + run.size
        pairs += zip(range(run.a, left_done), range(run.b, right_done), strict=True)
    return pairs
