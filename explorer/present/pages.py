"""Static HTML. Styles are inline, since Jupyter strips style sheets from untrusted notebooks."""

from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

from explorer.diff.align import GAP, Lines
from explorer.model.code import Code
from explorer.model.launch import Launch
from explorer.present import style
from explorer.present.words import header
from explorer.sass.control import INSTRUCTION_BYTES, Control

_PREVIEW_LINES = 28
_LINES_BEFORE_PATCH = 4

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("explorer.present"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_templates.globals["style"] = style


def card(
    title: str,
    columns: Sequence[str] = (),
    rows: Sequence[Sequence[object]] = (),
    notes: Sequence[str] = (),
    assumptions: Sequence[str] = (),
) -> str:
    return _templates.get_template("card.html").render(
        title=title, columns=columns, rows=rows, notes=notes, assumptions=assumptions
    )


def kernel_card(code: Code) -> str:
    return _templates.get_template("kernel.html").render(
        header=header(code.base, None), patched=len(code.patch)
    )


def preview(codes: Sequence[Code], lines: Lines, launch: Launch | None) -> str:
    """The start of a listing, or the lines around its first patch."""
    patched = np.isin(lines[:, 0], codes[0].patch.rows[:1])
    start = max(int(patched.argmax()) - _LINES_BEFORE_PATCH, 0)
    shown = lines[start : start + _PREVIEW_LINES].T.tolist()
    sides = [_rows(code, rows) for code, rows in zip(codes, shown, strict=True)]
    return _templates.get_template("preview.html").render(
        headers=[(header(code.base, launch), len(code.patch)) for code in codes],
        lines=list(zip(*sides, strict=True)),
        total=len(lines),
    )


def _rows(code: Code, rows: list[int]) -> list[dict[str, Any] | None]:
    texts, controls, source = code.texts(), code.controls(), code.base.source
    return [
        None
        if row == GAP
        else {
            "offset": f"{row * INSTRUCTION_BYTES:04x}",
            "control": Control.unpack(int(controls[row])),
            "patched": controls[row] != code.base.controls[row],
            "segments": style.segments(texts[row]),
            "place": source.places[at] if (at := source.place_of_row[row]) >= 0 else None,
        }
        for row in rows
    ]
