"""Keeps a called function's frame, whose variables can then be read after it has returned."""

from __future__ import annotations

import inspect
import sys
import types
from typing import Any

from .ownership import is_users_file
from .values.naming import is_code

_MOST_EVENTS = 200_000


class FrameKeeper:
    """Its profile function removes itself at the function's first line, so the run is not slowed.

    Without a function, it takes the first of the user's that is called.
    """

    def __init__(self, function: Any = None) -> None:
        self._code, self._events = getattr(function, "__code__", None), 0
        self._wanted = self._code is not None or function is None
        self.frame: Any = None

    def __enter__(self) -> FrameKeeper:
        is_free = sys.getprofile() is None or isinstance(sys.getprofile(), FrameKeeper)
        if self._wanted and self.frame is None and is_free:
            sys.setprofile(self)
        return self

    def __exit__(self, *_: object) -> None:
        if sys.getprofile() is self:
            sys.setprofile(None)

    def __call__(self, frame: types.FrameType, event: str, argument: Any) -> None:
        self._events += 1
        code = frame.f_code
        is_any = self._code is None and event == "call" and code.co_flags & inspect.CO_OPTIMIZED
        if code is self._code or (
            is_any and code.co_name[0] != "<" and is_users_file(code.co_filename)
        ):
            self.frame = frame
        if self.frame is not None or self._events > _MOST_EVENTS:
            sys.setprofile(None)

    def variables(self) -> dict[str, Any]:
        return {} if self.frame is None else users_variables(dict(self.frame.f_locals))


# IPython's own entries in a live notebook's globals.
_SHELL_NAMES = ("In", "Out", "exit", "quit", "get_ipython")


def _is_ours(kind: type) -> bool:
    return kind.__name__ in ("Recorder", "_Inert") and "xenvdiff" in str(kind.__module__)


def users_variables(namespace: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in list(namespace.items())
        if not str(name).startswith(("_", "@py"))
        and not is_code(value)
        and not _is_ours(type(value))
        and not (name in _SHELL_NAMES and "get_ipython" in namespace)
    }
