"""xenvdiff verify"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument

from xenvdiff.cli.terminal import print_result, progress_line
from xenvdiff.errors import DamagedCaptureError


def verify(path: Annotated[Path, Argument(metavar="A", help="A capture.", readable=False)]) -> None:
    """Check every stored byte against its digest.

    Example: xenvdiff verify a.h5
    """
    from xenvdiff.api.comparing import load
    from xenvdiff.report.wording import printable

    with load(path) as capture, progress_line() as progress:
        damaged = capture.verify(progress)
    if damaged:
        more = f" and {len(damaged) - 5} more" if len(damaged) > 5 else ""
        raise DamagedCaptureError(
            f"{path} is damaged in {', '.join(damaged[:5])}{more}. Copy or capture it again."
        )
    capture.require_complete()
    print_result(f"{printable(path)} is intact: every tensor matches its digest.")
