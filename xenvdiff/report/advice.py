"""The one thing to do next, and its command."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from xenvdiff.causes.weighing import Diagnosis
from xenvdiff.diff.comparison import Comparison

# A stranger's capture names its target; only a plain name goes into a command.
_PLAIN_TARGET = re.compile(r"\w[\w.-]*(\.py|\.ipynb|:[\w.]+)", re.ASCII)


def next_step(comparison: Comparison, diagnosis: Diagnosis) -> tuple[str | None, str | None]:
    if comparison.trouble or comparison.verdict == "identical":
        return None, None
    if not any(row.differs for row in comparison.rows):
        return "Pair names that differ with --map, or leave them out with --ignore.", None
    if comparison.one_file:
        if comparison.verdict == "rounding":
            return "Nothing to fix: both ways of computing agree to within rounding.", None
        return "Check the formula behind the first tensor that is `different`.", None
    if diagnosis.findings and not diagnosis.unexplained:
        cause, finding = diagnosis.findings[0]
        tests = [f.test for _, f in diagnosis.findings if f.test and f.confidence != "possible"]
        if tests and (finding.test or finding.reach != "failures"):
            options = [word for test in dict.fromkeys(map(tuple, tests)) for word in test]
            return "To confirm, run this on both machines and compare:", _capture(
                comparison, options
            )
        return "For how to confirm it, and what the fix costs:", f"xenvdiff causes {cause.id}"
    if not (comparison.a.repeats or comparison.b.repeats):
        step = (
            "See whether one machine varies by itself; if not, record more with rec.watch(model):"
        )
        return step, _capture(comparison, ["--repeat", "3"])
    failing = (row for row in comparison.rows if row.status not in ("identical", "rounding"))
    row = next(failing, comparison.first)
    assert row is not None
    step = f"Record what leads up to {row.name} with rec.watch(model) or rec.add, then on both:"
    return step, _capture(comparison, [])


def _capture(comparison: Comparison, options: Sequence[str]) -> str:
    run = comparison.a.run
    target = run.target if _PLAIN_TARGET.fullmatch(run.target) else "TARGET"
    same_seed = run.seed is not None and run.seed == comparison.b.run.seed
    seed = ["--seed", str(run.seed)] if same_seed and "--seed" not in options else []
    return shlex.join(["xenvdiff", "capture", target, *seed, *options, "-o", "again.h5"])
