"""The widget: it passes the browser's intents to workspaces, and shows what they answer."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from explorer.analysis.occupancy import likely_block
from explorer.api.kernel import Kernel
from explorer.api.timing import Timings, time
from explorer.api.workspace import Workspace
from explorer.arch.devices import Device
from explorer.binary.files import as_path
from explorer.diff.align import lines_of
from explorer.errors import ExplorerError
from explorer.model.launch import Launch
from explorer.present.python import as_python
from explorer.present.words import kernel_line
from explorer.widgets import assets, wire
from explorer.widgets.edits import with_edit

_NO_LAUNCH = "This is one block. Pass launch=ex.Launch(...) to ex.explore to time a real launch."


class KernelView(anywidget.AnyWidget):
    """What `ex.explore` gives. Its methods do to the first kernel what the buttons do."""

    _esm = assets.script()
    _css = assets.style_sheet()
    _document = traitlets.Bytes().tag(sync=True)
    _patches = traitlets.List[wire.Message]().tag(sync=True)
    _settable = traitlets.List[bytes]().tag(sync=True)
    _timing = traitlets.Dict().tag(sync=True)

    def __init__(self, kernels: Sequence[Kernel], launch: Launch | None) -> None:
        bases = [kernel._code.base for kernel in kernels]
        self._lines = lines_of([base.opcodes for base in bases])
        self._launch = launch
        self._workspaces = [Workspace(kernel) for kernel in kernels]
        self._timings: Timings | None = None
        self._timed: list[Kernel] = []
        self._timing_lock = threading.Lock()
        super().__init__(_patches=[wire.patch(workspace) for workspace in self._workspaces])
        # Sent second, so that the browser loads its widget code while this is put together.
        self._document = wire.document(bases, self._lines, launch)
        for workspace in self._workspaces:
            workspace.subscribe(self._show_patches)
        self.on_msg(lambda _, intent, __: self._reporting_errors(lambda: self._obey(**intent)))

    def __repr__(self) -> str:
        return f"<KernelView {' | '.join(kernel_line(each._code) for each in self._kernels())}>"

    def _ipython_display_(self) -> None:
        # A reopened notebook ignores a fallback in the widget's own output, so the preview is a
        # second one, which the style sheet hides while the widget is live.
        data, metadata = self._repr_mimebundle_() or ({}, {})
        display({**data, "text/plain": repr(self)}, metadata=metadata, raw=True)
        from explorer.present.pages import preview  # while the browser is already drawing

        page = preview([each._code for each in self._kernels()], self._lines, self._launch)
        display({"text/html": page}, raw=True)

    @property
    def kernel(self) -> Kernel:
        """The kernel as patched so far."""
        return self._workspaces[0].kernel

    @property
    def other(self) -> Kernel | None:
        """The right-hand kernel as patched so far, if there are two."""
        return self._workspaces[1].kernel if len(self._workspaces) == 2 else None

    @property
    def timings(self) -> Timings | None:
        """The latest result of the Time button, or of `time`."""
        return self._timings

    def patch(self, offset: int | Iterable[int], **fields: Any) -> None:
        """`Kernel.patch`, as a step that shows in the view and can be undone."""
        self._workspaces[0].apply(self.kernel.patch(offset, **fields))

    def undo(self) -> None:
        self._workspaces[0].undo()

    def redo(self) -> None:
        self._workspaces[0].redo()

    def reset(self) -> None:
        self._workspaces[0].reset()

    def as_python(self) -> str:
        """Statements that make this patch of a variable called `kernel`."""
        return as_python(self.kernel._code)

    def save(self, path: str | os.PathLike[str]) -> None:
        self.kernel.save(path)

    def time(self, device: str | Device | None = None) -> Timings:
        """Time each kernel as compiled and as patched."""
        kernels = self._kernels()
        variants = {}
        for side, kernel in zip(("left ", "right ") if self.other else ("",), kernels, strict=True):
            variants[f"{side}original"] = kernel.original
            if kernel._code.patch:
                variants[f"{side}patched"] = kernel
        launch = self._launch or Launch(1, likely_block(self.kernel._code.base))
        result = time(variants, launch, device)
        if self._launch is None:
            result.notes = (_NO_LAUNCH, *result.notes)
        self._timings, self._timed = result, kernels
        self._show_timing()
        return result

    def _kernels(self) -> list[Kernel]:
        return [workspace.kernel for workspace in self._workspaces]

    def _show_patches(self) -> None:
        with self.hold_sync():
            self._patches = [wire.patch(workspace) for workspace in self._workspaces]
            self._show_timing()

    def _show_timing(self) -> None:
        state = {"running": self._timing_lock.locked()}
        if self._timings:
            state |= wire.timings(self._timings) | {"stale": self._timed != self._kernels()}
        self._timing = state

    def _obey(self, intent: str, side: int = 0, **details: Any) -> None:
        workspace = self._workspaces[side]
        match intent:
            case "edit":
                workspace.apply(with_edit(workspace.kernel, **details))
            case "undo" | "redo" | "reset":
                getattr(workspace, intent)()
            case "python":
                self.send({"reply": "python", "text": as_python(workspace.kernel._code)})
            case "save":
                self._save_for_browser(workspace.kernel, **details)
            case "time":
                self._in_background(self._time_for_browser)
            case "settable":
                self._in_background(self._show_settable)
            case _:
                raise ExplorerError(f"There is no intent called {intent!r}.")

    def _save_for_browser(self, kernel: Kernel, path: str, replace: bool) -> None:
        file = as_path(path)
        if file.is_file() and not replace:
            self.send({"reply": "exists", "text": path})
            return
        kernel.save(file)
        self.send({"reply": "saved", "text": str(file.absolute())})

    def _time_for_browser(self) -> None:
        if not self._timing_lock.acquire(blocking=False):
            return
        try:
            self._show_timing()
            self.time()
        finally:
            self._timing_lock.release()
            self._show_timing()

    def _show_settable(self) -> None:
        self._settable = [wire.settable(kernel._code.base) for kernel in self._kernels()]

    def _in_background(self, job: Callable[[], None]) -> None:
        threading.Thread(target=self._reporting_errors, args=(job,), daemon=True).start()

    def _reporting_errors(self, job: Callable[[], None]) -> None:
        """An exception in a widget's handler would show nowhere."""
        try:
            job()
        except ExplorerError as error:
            self.send({"reply": "error", "text": str(error)})
        except Exception as error:
            self.send({"reply": "error", "text": f"Internal error: {error!r}"})
