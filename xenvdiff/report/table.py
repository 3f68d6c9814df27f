"""Every tensor as CSV."""

from __future__ import annotations

import csv
import io

from xenvdiff.report.model import Report, TensorResult
from xenvdiff.report.wording import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def render_csv(report: Report) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(TensorResult.model_fields)
    writer.writerows([_cell(value) for _, value in tensor] for tensor in report.tensors)
    return out.getvalue().removesuffix("\n")


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        text = printable(value)
        # A spreadsheet would run it.
        return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text
    return value
