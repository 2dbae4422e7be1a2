"""Loops, as the spans of rows that backward branches close."""

from typing import NamedTuple

from explorer.model.image import BaseCode


class Loop(NamedTuple):
    first: int
    last: int

    def holds(self, row: int) -> bool:
        return self.first <= row <= self.last


def loops_of(kernel: BaseCode) -> list[Loop]:
    """Shortest first, so the first that holds a row is the innermost."""
    last_of = {
        first: row
        for row, targets in kernel.jumps.items()
        for first in targets
        if first < row and kernel.opcodes[row] != "CALL"
    }
    return sorted((Loop(*ends) for ends in last_of.items()), key=lambda loop: loop[1] - loop[0])
