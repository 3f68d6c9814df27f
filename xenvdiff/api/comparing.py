"""Reading and comparing captures."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import get_args

from xenvdiff.api.arguments import Globs, PathLike, as_list
from xenvdiff.artifact.reader import Capture
from xenvdiff.diff.comparison import Options, compare_captures
from xenvdiff.diff.pairing import NameMap
from xenvdiff.diff.ranking import Sort
from xenvdiff.diff.tolerance import PassRule, Tolerance, read_tolerances
from xenvdiff.errors import XenvdiffError
from xenvdiff.report.build import build_report
from xenvdiff.report.model import Report


def load(path: PathLike) -> Capture:
    """A read-only mapping from tensor names to numpy arrays, each read when it is asked for."""
    return Capture(path)


def compare(
    a: PathLike,
    b: PathLike,
    *,
    exact: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    tolerances: PathLike | None = None,
    verify: bool = False,
    sort: Sort = "magnitude",
    only: Globs = (),
    ignore: Globs = (),
    map: Globs = (),
    progress: Callable[[str], None] = lambda _: None,
) -> Report:
    """Compare two capture files. The options are those of `xenvdiff compare`."""
    if sort not in get_args(Sort):
        raise XenvdiffError(f"cannot sort by {sort}. Choose from {', '.join(get_args(Sort))}.")
    overall = None if rtol is None and atol is None else Tolerance(rtol or 0.0, atol or 0.0)
    if exact and (overall or tolerances):
        raise XenvdiffError("--exact leaves no room for a tolerance. Give one or the other.")
    rule = PassRule(exact, overall, read_tolerances(Path(tolerances)) if tolerances else {})
    maps = [NameMap.parse(text) for text in as_list(map)]
    options = Options(rule, maps, as_list(only), as_list(ignore), verify)
    with Capture(a) as first, Capture(b) as second:
        comparison = compare_captures(first, second, options, progress)
        labels = first.label, second.label
        if labels[0] == labels[1] and not (first.manifest.label or comparison.one_file):
            labels = "/".join(first.path.parts[-2:]), "/".join(second.path.parts[-2:])
        return build_report(comparison, labels, (first.path.name, second.path.name), sort)
