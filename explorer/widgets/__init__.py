"""The notebook widget. Its libraries are imported on first use."""

from typing import TYPE_CHECKING

from explorer.api.kernel import Kernel
from explorer.api.library import Library
from explorer.api.loading import Source, load
from explorer.errors import ExplorerError
from explorer.model.launch import Launch

if TYPE_CHECKING:
    from explorer.widgets.view import KernelView


def explore(
    source: Kernel | Library | Source,
    other: Kernel | Library | Source | None = None,
    launch: Launch | None = None,
) -> "KernelView":
    """A listing to read and patch; with `other`, two side by side. `.kernel` is the patched one.

    `launch` gives the header its occupancy, and the Time button its grid and arguments.
    """
    from explorer.widgets.view import KernelView

    if isinstance(other, Launch):
        raise ExplorerError("The second argument is another kernel. Write launch=... instead.")
    if not isinstance(launch, Launch | None):
        raise ExplorerError(f"launch must be an ex.Launch(grid, block, args), not {launch!r}.")
    sources = [source] if other is None else [source, other]
    return KernelView([_one_kernel(each) for each in sources], launch)


def _one_kernel(source: Kernel | Library | Source) -> Kernel:
    if isinstance(source, Kernel):
        return source
    if isinstance(source, list | tuple):
        raise ExplorerError("Give one kernel, or two as ex.explore(a, b), and not a list.")
    return (source if isinstance(source, Library) else load(source)).kernel()
