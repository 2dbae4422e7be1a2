"""Lining up two listings on their opcodes."""

from collections.abc import Sequence
from itertools import zip_longest

from rapidfuzz.distance import Indel

GAP = -1


def align(left: Sequence[str], right: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of rows to show side by side, with `GAP` where one side has none.

    As many equal opcodes as possible are paired. What lies between them shares lines.
    """
    numbers = {opcode: number for number, opcode in enumerate({*left, *right})}
    runs = Indel.editops([numbers[op] for op in left], [numbers[op] for op in right])
    pairs: list[tuple[int, int]] = []
    left_done = right_done = 0
    for run in runs.as_matching_blocks():  # the last is empty and lies at both ends
        pairs += zip_longest(range(left_done, run.a), range(right_done, run.b), fillvalue=GAP)
        left_done, right_done = run.a + run.size, run.b + run.size
        pairs += zip(range(run.a, left_done), range(run.b, right_done), strict=True)
    return pairs
