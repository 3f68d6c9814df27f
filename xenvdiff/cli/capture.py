"""xenvdiff capture"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from xenvdiff.cli.terminal import progress_line, say
from xenvdiff.errors import XenvdiffError


def capture(
    target: Annotated[
        str, Argument(help="file.py:function, package.module:function, file.py or notebook.ipynb")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write.")],
    arguments: Annotated[
        list[str] | None, Argument(help="After --: the target's sys.argv.")
    ] = None,
    env: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Set before Python starts; repeatable.")
    ] = None,
    python: Annotated[
        str | None, Option(metavar="PATH", help="Run in this interpreter; it needs only numpy.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Seed Python, numpy and torch. Default: seed nothing.")
    ] = None,
    device: Annotated[
        str | None, Option(metavar="DEV", help="Passed to the function's `device` parameter.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="TEXT", help="This side's name in reports.")
    ] = None,
    cells: Annotated[
        str | None, Option(metavar="1-11", help="Which code cells to run, counted from 1.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Record these names only.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Leave these names out.")
    ] = None,
    grad_of: Annotated[
        str | None, Option(metavar="NAME", help="The output to differentiate, if no backward ran.")
    ] = None,
    no_grad: Annotated[bool, Option("--no-grad", help="Record no gradients.")] = False,
    summary: Annotated[
        bool, Option("--summary", help="Keep sums, digests, a sketch and a sample: a small file.")
    ] = False,
    repeat: Annotated[
        int, Option(metavar="N", min=1, max=1000, help="Run N times and record the spread.")
    ] = 1,
) -> None:
    """Run a target and record its tensors and environment.

    Example: xenvdiff capture model.py:run --label colab -o a.h5
    """
    from xenvdiff.artifact.writer import CaptureWriter
    from xenvdiff.record.recorder import Selection
    from xenvdiff.report.overview import describe_capture
    from xenvdiff.run.capture import Job
    from xenvdiff.run.capture import capture as capture_once
    from xenvdiff.run.repeat import capture_repeatedly
    from xenvdiff.run.target import parse_target

    selection = Selection(only or (), ignore or (), not no_grad, grad_of)
    variables = dict(map(_variable, env or ()))
    job = Job(
        parse_target(target, cells), arguments or (), variables, python, seed, device, selection
    )
    with (
        CaptureWriter(output, label=label, summary=summary) as writer,
        progress_line(shared=True) as progress,
    ):
        if repeat > 1:
            manifest = capture_repeatedly(job, writer, repeat, progress)
        else:
            manifest = capture_once(job, writer, progress)
    say(describe_capture(manifest, output))


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise XenvdiffError(f"--env {text} is not NAME=VALUE. Write --env OMP_NUM_THREADS=1.")
    return name, value
