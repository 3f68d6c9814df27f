"""Options of the commands that run a target."""

from __future__ import annotations

from typing import Annotated

from typer import Argument, Option

from xenvdiff.errors import XenvdiffError

Target = Annotated[
    str, Argument(help="file.py:function, package.module:function, file.py or notebook.ipynb")
]
Arguments = Annotated[list[str] | None, Argument(help="After --: the target's sys.argv.")]
Env = Annotated[
    list[str] | None, Option(metavar="NAME=VALUE", help="Set before Python starts; repeatable.")
]
Python = Annotated[
    str | None, Option(metavar="PATH", help="Run in this interpreter; it needs only numpy.")
]
Device = Annotated[
    str | None, Option(metavar="DEV", help="Passed to the function's `device` parameter.")
]
Cells = Annotated[
    str | None, Option(metavar="1-11", help="Which code cells to run, counted from 1.")
]
GradOf = Annotated[
    str | None, Option(metavar="NAME", help="The output to differentiate, if no backward ran.")
]


def parse_variables(env: list[str] | None) -> dict[str, str]:
    variables = {}
    for text in env or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise XenvdiffError(f"--env {text} is not NAME=VALUE. Write --env OMP_NUM_THREADS=1.")
        variables[name] = value
    return variables
