"""Timings as text and as a figure. Every number carries its source."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from explorer.present.style import ACCENT_COLOUR, GRID_COLOUR, PLOT_LAYOUT


class TimingRow(NamedTuple):
    name: str
    source: str  # "measured" or "estimated"
    time_us: float
    ratio: float  # to the first row's time
    device: str
    warp_cycles: int | None = None  # estimated: one warp with the SM to itself
    spread: float | None = None  # measured: the interquartile range over the median
    same_output: bool | None = None  # measured: bit for bit, as the first row's


def cells(rows: Sequence[TimingRow]) -> list[list[str]]:
    """Each row's name, time, ratio and a remark."""
    several_cards = len({row.device for row in rows}) > 1
    return [_cells(row, f" on {row.device}" if several_cards else "") for row in rows]


def _cells(row: TimingRow, card: str) -> list[str]:
    if row.source == "estimated":
        remark = f"one warp alone: {row.warp_cycles:,} cycles, estimated"
    else:
        remark = f"spread {row.spread:.1%}" + ("" if row.same_output else "; OUTPUT DIFFERS")
    time = f"{row.time_us:,.{3 if row.time_us < 100 else 2}f} µs {row.source}"
    return [_middle_cut(row.name) + card, time, f"{row.ratio:.4f}×", remark]


def _middle_cut(name: str) -> str:
    """Mangled names run to thousands of characters, and "(patched)" is at the end."""
    return name if len(name) <= 60 else f"{name[:40]}…{name[-19:]}"


def title(rows: Sequence[TimingRow]) -> str:
    devices = " and ".join(dict.fromkeys(row.device for row in rows))
    if rows[0].source == "measured":
        return f"Measured on {devices}"
    return f"Estimated for {devices}, not measured"


def as_text(rows: Sequence[TimingRow]) -> str:
    table = cells(rows)
    names, times = (max(len(line[at]) for line in table) for at in (0, 1))
    lines = [f"  {a:<{names}}  {b:>{times}}  {c}  {d}" for a, b, c, d in table]
    return "\n".join([title(rows), *lines])


def as_figure(rows: Sequence[TimingRow]) -> Any:
    from html import escape  # plotly reads labels as markup

    import plotly.graph_objects as go

    bars = go.Bar(
        x=[row.time_us for row in rows],
        y=[escape(row.name) for row in rows],
        text=["  ".join(line[1:3]) for line in cells(rows)],
        orientation="h",
        hoverinfo="y+text",
        marker={
            "color": ACCENT_COLOUR,
            "pattern_shape": "/" if rows[0].source == "estimated" else "",
        },
        textposition="outside",
        cliponaxis=False,
    )
    layout = {
        **PLOT_LAYOUT,
        "title": {"text": escape(title(rows)), "font_size": 14},
        "height": 130 + 36 * len(rows),
        "margin": {"t": 40, "b": 50, "r": 220},
        "xaxis": {"title": f"µs, {rows[0].source}", "gridcolor": GRID_COLOUR},
        "yaxis": {"autorange": "reversed", "automargin": True, "type": "category"},
    }
    return go.Figure(bars, layout)
