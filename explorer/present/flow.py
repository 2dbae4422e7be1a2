"""Blocks, loops and dependencies as rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from explorer.analysis.chains import chains_of
from explorer.analysis.dependencies import RESOURCES, Kind, all_edges, is_carried
from explorer.analysis.flow import flow_of
from explorer.analysis.loops import nest_of
from explorer.model.code import Code
from explorer.model.image import BaseCode
from explorer.sass.control import INSTRUCTION_BYTES, column

_KIND_NAMES = [kind.name if kind < Kind.MEMORY else kind.name.lower() for kind in Kind]


class BlockRow(NamedTuple):
    start: int
    end: int  # the offset of its last instruction
    function: str | None  # None where nothing leads
    successors: tuple[int, ...]
    calls: str | None
    loop_depth: int


class LoopRow(NamedTuple):
    start: int
    end: int  # the offset of the last branch back
    depth: int
    parent: int | None  # its start
    file: str | None
    line: int | None
    instructions: int  # with those of the loops within it, as are the stalls
    stalls: int
    hottest: bool
    critical_cycles: int
    critical_path: tuple[int, ...]
    carried_cycles: int
    carried_chain: tuple[int, ...]


def block_rows(kernel: BaseCode) -> list[BlockRow]:
    flow, nest = flow_of(kernel), nest_of(kernel)
    callees = {
        row: kernel.entry.relocated.get(row * INSTRUCTION_BYTES, "unknown")
        if callee is None
        else flow.functions[callee].name
        for row, callee in flow.calls.items()
    }
    return [
        BlockRow(
            block.first * INSTRUCTION_BYTES,
            block.last * INSTRUCTION_BYTES,
            None if function is None else flow.functions[function].name,
            _offsets(flow.blocks[each].first for each in block.successors),
            callees.get(block.last),
            nest.depth(block.first),
        )
        for block, function in zip(flow.blocks, flow.function_of, strict=True)
    ]


def loop_rows(code: Code) -> list[LoopRow]:
    kernel, stalls = code.base, column(code.controls(), "stall")
    nest, chains, result = nest_of(kernel), chains_of(kernel), []
    for loop in nest.loops:
        rows, place = loop.rows(), kernel.source.place(loop.last)
        critical, carried = chains[loop]
        result.append(
            LoopRow(
                start=loop.first * INSTRUCTION_BYTES,
                end=loop.last * INSTRUCTION_BYTES,
                depth=loop.depth,
                parent=loop.parent.first * INSTRUCTION_BYTES if loop.parent else None,
                file=place.file if place else None,
                line=place.line if place else None,
                instructions=len(rows),
                stalls=int(stalls[rows].sum()),
                hottest=loop is nest.hottest,
                critical_cycles=critical.cycles,
                critical_path=_offsets(critical.rows),
                carried_cycles=carried.cycles,
                carried_chain=_offsets(carried.rows),
            )
        )
    return result


def dependency_columns(code: Code) -> dict[str, Any]:
    edges = all_edges(code)
    order = np.lexsort((edges.resource, edges.source, edges.kind, edges.target))
    source, target = edges.source[order], edges.target[order]
    return {
        "source": source * INSTRUCTION_BYTES,
        "target": target * INSTRUCTION_BYTES,
        "kind": np.array(_KIND_NAMES, object)[edges.kind[order]],
        "resource": np.array(RESOURCES, object)[edges.resource[order]],
        "carried": is_carried(code.base, source, target),
        "complete": ~np.isin(target, edges.crowded),
    }


def _offsets(rows: Iterable[int]) -> tuple[int, ...]:
    return tuple(row * INSTRUCTION_BYTES for row in rows)
