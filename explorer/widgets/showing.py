"""What both widgets do to be seen in a notebook."""

from collections.abc import Callable
from typing import Any

from IPython.display import display

from explorer.errors import ExplorerError

# In a reopened notebook the output above is a widget with no kernel, and says "model not found".
_PREVIEW = (
    '<div class="cx-preview"><style>.jp-OutputArea-child:not(:has(.cx-live))'
    ":has(+ .jp-OutputArea-child .cx-preview) {{ display: none; }}</style>{}</div>"
)


def show_with_preview(widget: Any, preview: Callable[[], str]) -> None:
    """A reopened notebook ignores a fallback in the widget's own output, so the preview is a
    second one, which the style sheet hides while the widget is live."""
    bundle = widget._repr_mimebundle_() or {}
    data, metadata = bundle if isinstance(bundle, tuple) else (bundle, {})
    display({**data, "text/plain": repr(widget)}, metadata=metadata, raw=True)
    display({"text/html": _PREVIEW.format(preview())}, raw=True)  # while the browser is drawing


def error_text(error: Exception) -> str:
    """For the widget itself to show, since an exception in a handler would show nowhere."""
    return str(error) if isinstance(error, ExplorerError) else f"Internal error: {error!r}"
