"""Runs a job in several fresh processes and records how far each tensor moves between them."""

from __future__ import annotations

import math
import tempfile
from pathlib import Path

from xenvdiff.artifact.model import Manifest, Repeats, Spread
from xenvdiff.artifact.reader import Capture
from xenvdiff.artifact.writer import CaptureWriter
from xenvdiff.diff.comparison import Options, compare_captures
from xenvdiff.errors import TargetFailedError, XenvdiffError
from xenvdiff.run.capture import Job, Progress, capture
from xenvdiff.run.outcome import finish_partial


def capture_repeatedly(job: Job, writer: CaptureWriter, runs: int, progress: Progress) -> Manifest:
    """The first run is the one that is kept; the others are measured against it."""
    with tempfile.TemporaryDirectory(prefix="xenvdiff-") as folder:
        first, later = Path(folder, "first.h5"), Path(folder, "later.h5")
        with writer.draft(first) as draft:
            capture(job, draft, progress)
        with Capture(first) as kept:
            writer.copy_from(kept)
            varying: dict[str, Spread] = {}
            for run in range(2, runs + 1):
                progress(f"run {run} of {runs}")
                try:
                    with CaptureWriter(later, label=None, summary=writer.summary) as repeat:
                        capture(job, repeat, lambda _: None)
                except XenvdiffError:
                    failure = f"run {run} of {runs} did not finish"
                    message = f"{job.target.name}: {failure}. {finish_partial(writer, failure)}"
                    raise TargetFailedError(message) from None
                _add_spread(varying, kept, later)
    writer.repeats = Repeats(runs=runs, varying=varying)
    return writer.finish()[1]


def _add_spread(varying: dict[str, Spread], first: Capture, later: Path) -> None:
    with Capture(later) as other:
        rows = compare_captures(first, other, Options()).rows
    for row in rows:
        if row.a is not None and row.status != "identical":
            spread = varying.setdefault(row.name, Spread(rel_l2=0.0, runs_differing=0))
            spread.rel_l2 = max(spread.rel_l2, row.error if row.measurement else math.inf)
            spread.runs_differing += 1
