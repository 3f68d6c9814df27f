"""The report for a forum post or an issue. Whatever a capture holds goes into code spans."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from xenvdiff.report.model import Report
from xenvdiff.report.tracing import trace_lines
from xenvdiff.report.wording import (
    outcome,
    pair_name,
    printable,
    remark,
    shorten,
    telling_tensors,
    tensor_cells,
)

_MOST_TENSORS, _MOST_FACTS = 20, 80


def code(text: object, width: int = 300) -> str:
    shown = shorten(printable(text), width)
    fence = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    pad = " " if "`" in shown else ""
    return f"{fence}{pad}{shown or ' '}{pad}{fence}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    # A backslash of the user's just before a bar would undo the bar's escape.
    cells = [[re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells))


def render_markdown(report: Report) -> str:
    return "\n\n".join(_blocks(report))


def _blocks(report: Report) -> Iterator[str]:
    yield f"## xenvdiff: {report.verdict} ({outcome(report)})"
    yield f"{report.headline} A is {code(report.a.label)}, B is {code(report.b.label)}."
    yield from (f"**Trouble:** {code(line)}" for line in report.trouble)
    if report.causes or report.unexplained:
        yield "### Why"
    if report.unexplained:
        yield "Unexplained: nothing that these captures show accounts for the difference."
    for cause in report.causes:
        lines = [f"**{cause.id}** ({cause.confidence}): {code(cause.summary)}", ""]
        lines += [f"- {code(line)}" for line in cause.evidence]
        yield "\n".join([*lines, f"- Fix: {code(cause.fix)}"])
    if report.ruled_out and report.verdict != "identical":
        yield "Ruled out:"
        yield "\n".join(f"- {entry.id}: {code(entry.reason)}" for entry in report.ruled_out)
    if traced := trace_lines(report, most=30):
        yield "### Where it starts"
        yield "\n".join(f"- {code(line)}" for line in traced)
    yield from _tensors(report)
    if report.environment:
        facts = sorted(report.environment, key=lambda fact: not fact.matters)[:_MOST_FACTS]
        rows = ([code(f.key), code(f.a), code(f.b), "yes" if f.matters else ""] for f in facts)
        yield "### Environment"
        yield _table(["fact", "A", "B", "matters"], rows)
    sides = (("A", report.a), ("B", report.b))
    notes = [f"In {name}, {line}" for name, side in sides for line in side.contradictions]
    if notes or report.notes:
        yield "### Notes"
        yield "\n".join(f"- {code(line)}" for line in [*notes, *report.notes])
    if report.next_step:
        yield "### Next"
        yield code(report.next_step)
    if report.next_command:
        yield f"```\n{report.next_command}\n```"


def _tensors(report: Report) -> Iterator[str]:
    chosen = telling_tensors(report, _MOST_TENSORS)
    if not chosen:
        return
    rows = []
    for tag, tensor in chosen:
        status, *figures = tensor_cells(tensor)
        note = remark(tensor)
        cells = [tag, code(pair_name(tensor)), status, *map(code, figures)]
        rows.append([*cells, code(note) if note else ""])
    yield "### Tensors"
    yield _table(["", "tensor", "status", "rel. L2", "max abs", "sum A", "sum B", "note"], rows)
    rest = sum(tensor.status != "identical" for tensor in report.tensors) - len(chosen)
    if rest:
        yield f"{rest:,} more differ; `--format csv` lists them all."
    if any(tensor.estimated for _, tensor in chosen):
        yield "Figures marked `~` are estimated from a summary."
