"""A set of kernels to choose from."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from explorer.api.kernel import Kernel
from explorer.arch.targets import Target
from explorer.errors import ExplorerError, listed, shortened
from explorer.model.code import Code
from explorer.model.image import BaseCode
from explorer.present.words import counted

if TYPE_CHECKING:
    import pandas as pd

_KERNELS_SHOWN = 20


class Library:
    """The kernels of what was loaded. Listing and choosing among them disassembles nothing."""

    def __init__(self, label: str, kernels: Sequence[BaseCode]) -> None:
        self._label = label
        self._kernels = kernels

    def __repr__(self) -> str:
        return f"<Library {self._summary()}>"

    def _repr_html_(self) -> str:
        from explorer.present.pages import card

        rows = [
            (
                shortened(kernel.demangled, 100),
                kernel.target,
                len(kernel) if kernel.decodable else None,
                kernel.resources.registers,
                kernel.resources.shared,
                kernel.resources.stack,
            )
            for kernel in self._kernels[:_KERNELS_SHOWN]
        ]
        more = len(self) - len(rows)
        columns = ("kernel", "arch", "instructions", "registers", "shared", "stack")
        return card(self._summary(), columns, rows, [f"{more:,} more in .table()"] if more else [])

    def __len__(self) -> int:
        return len(self._kernels)

    def __iter__(self) -> Iterator[Kernel]:
        return iter(self.kernels())

    def kernels(self, pattern: str | None = None, arch: str | None = None) -> list[Kernel]:
        """Those with `pattern` in their mangled or demangled name. "sm_90" takes sm_90a too."""
        return [Kernel(Code(kernel)) for kernel in self._matching(pattern, arch)]

    def kernel(self, name: str | None = None, arch: str | None = None) -> Kernel:
        """Exactly one: the kernel of that name, or else the only one whose name contains it."""
        matches = self._matching(name, arch)
        exact = [each for each in matches if name in (each.name, each.demangled)]
        matches = exact or [each for each in matches if _plain_name(each) == name] or matches
        if len(matches) == 1:
            return Kernel(Code(matches[0]))
        wanted = (f" matching {name!r}" if name else "") + (f" for {arch}" if arch else "")
        if not self._kernels:
            raise ExplorerError(
                f"{self._label} has no kernels. Only __global__ functions count, "
                "and a template must be instantiated."
            )
        if not matches:
            raise ExplorerError(
                f"{self._label} has no kernel{wanted}. It has:\n{_candidates(self._kernels)}"
            )
        raise ExplorerError(
            f"{self._label} has {len(matches)} kernels{wanted}. "
            f"Choose one with .kernel(name, arch=...):\n{_candidates(matches)}"
        )

    def table(self, arch: str | None = None) -> "pd.DataFrame":
        """A row a kernel."""
        from explorer.present.tables import kernel_table

        return kernel_table(self._matching(None, arch))

    def _matching(self, pattern: str | None, arch: str | None) -> list[BaseCode]:
        if not isinstance(pattern, str | None):
            raise ExplorerError(f"A kernel is chosen by its name or a part of it, not {pattern!r}.")
        target = None if arch is None else Target.parse(arch)
        return [
            kernel
            for kernel in self._kernels
            if (target is None or target.selects(kernel.target))
            and (pattern is None or pattern in kernel.name or pattern in kernel.demangled)
        ]

    def _summary(self) -> str:
        targets = ", ".join(map(str, sorted({kernel.target for kernel in self._kernels})))
        return (
            f"{self._label}: {counted(len(self), 'kernel')}{f' for {targets}' if targets else ''}"
        )


def _plain_name(kernel: BaseCode) -> str:
    """`scale`, of `void scale<float>(float*)`."""
    return re.split(r"[<(]", kernel.demangled.removeprefix("void "))[0]


def _candidates(kernels: Sequence[BaseCode]) -> str:
    return listed(
        f"{kernel.target}  {kernel.name}"
        + ("" if kernel.demangled == kernel.name else f"  {kernel.demangled}")
        for kernel in kernels
    )
