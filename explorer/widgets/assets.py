"""The widget's JavaScript and CSS, put together without a build step."""

import json
from pathlib import Path

_STATIC = Path(__file__).parent / "static"


def script() -> str:
    """anywidget takes one module, so the loader carries the others' text."""
    modules = {path.name: path.read_text("utf-8") for path in sorted(_STATIC.glob("*.js"))}
    loader = modules.pop("loader.js")
    return f"const SOURCES = {json.dumps(modules)};\n{loader}"


def style_sheet() -> str:
    return "\n".join(path.read_text("utf-8") for path in sorted(_STATIC.glob("*.css")))
