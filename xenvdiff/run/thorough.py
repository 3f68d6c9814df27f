"""Captures that take several runs: to check the trace's own effect, and run-to-run spread."""

from __future__ import annotations

import math
import tempfile
from dataclasses import replace
from pathlib import Path

from xenvdiff.artifact.model import Manifest, Repeats, Spread
from xenvdiff.artifact.reader import Capture
from xenvdiff.artifact.writer import CaptureWriter
from xenvdiff.diff.comparison import Options, compare_captures
from xenvdiff.diff.row import Row
from xenvdiff.errors import TargetFailedError, XenvdiffError
from xenvdiff.run.capture import Job, Progress, capture
from xenvdiff.run.outcome import finish_partial


def capture_thoroughly(job: Job, writer: CaptureWriter, runs: int, progress: Progress) -> Manifest:
    """The first run is the one that is kept; the others are measured against it."""
    if runs == 1 and not job.trace:
        return capture(job, writer, progress)
    with tempfile.TemporaryDirectory(prefix="xenvdiff-") as folder:
        first, later = Path(folder, "first.h5"), Path(folder, "later.h5")
        with writer.draft(first) as draft:
            capture(job, draft, progress)
        with Capture(first) as kept:
            writer.copy_from(kept)

            def changes(job: Job, what: str, summary: bool) -> list[Row]:
                progress(what)
                try:
                    with CaptureWriter(later, label=None, summary=summary) as again:
                        capture(job, again, lambda _: None)
                except XenvdiffError:
                    failure = f"{what} did not finish"
                    message = f"{job.target.name}: {failure}. {finish_partial(writer, failure)}"
                    raise TargetFailedError(message) from None
                with Capture(later) as other:
                    rows = compare_captures(kept, other, Options(traces=False)).rows
                return [row for row in rows if row.a is not None and row.status != "identical"]

            if job.trace:
                changed = changes(
                    replace(job, trace=False), "the run without tracing", summary=True
                )
                writer.describe(notes=_trace_effect(changed, kept.manifest))
            if runs > 1:
                writer.repeats = Repeats(runs=runs)
                for run in range(2, runs + 1):
                    rows = changes(job, f"run {run} of {runs}", writer.summary)
                    _add_spread(writer.repeats.varying, rows)
    return writer.finish()[1]


def _add_spread(varying: dict[str, Spread], rows: list[Row]) -> None:
    for row in rows:
        spread = varying.setdefault(row.name, Spread(rel_l2=0.0, runs_differing=0))
        spread.rel_l2 = max(spread.rel_l2, row.error if row.measurement else math.inf)
        spread.runs_differing += 1


def _trace_effect(changed: list[Row], traced: Manifest) -> list[str]:
    if not changed:
        return []
    names = ", ".join(row.name for row in changed[:3]) + (", ..." if changed[3:] else "")
    if any(stream.unseeded for stream in traced.run.random.values()) and not traced.run.pins:
        return ["whether tracing changed the result is unknown: the run is unseeded; add --seed"]
    return [
        f"tracing changed the result, or it varies by itself: an untraced run differs in {names}"
    ]
