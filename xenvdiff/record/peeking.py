"""Looks at values in mid-run, with no effect on them.

Nothing here runs a property, an iterator or `__array__`, or shares a tensor's memory with numpy.
"""

from __future__ import annotations

import functools
import importlib
import operator
import os
from typing import Any, Callable, NamedTuple

from .ownership import RECORDER_FOLDER
from .process.imports import loaded


class Array(NamedTuple):
    """An array, and how to read it."""

    dtype: str
    shape: tuple[int, ...]
    sample: Callable[[int], Any]  # every nth element in row-major order, as a numpy array
    memory: Any = None  # all its bytes, where they can be read in place
    version: Any = None  # changes when its library knows of a write

    @property
    def size(self) -> int:
        return functools.reduce(operator.mul, self.shape, 1)


class Peeker:
    """A library's part in looking. A back end offers one as `PEEKER` in its `peeking.py`."""

    library: str

    def array(self, value: Any) -> Array | None:
        raise NotImplementedError

    def parts(self, value: Any) -> list[Any] | None:
        """The arrays that stand for one of its own objects, such as a model; None for others."""

    def attribute(self, value: Any, name: str) -> Any:
        """An attribute that is not in the object's `__dict__`, or None."""

    def device(self, value: Any) -> list[str]:
        """Its device, if it is an array that is not on the CPU."""
        return []

    def is_safe(self) -> bool:
        """False while a compiler or a graph recorder would take a look for part of the program."""
        return True


@functools.lru_cache(maxsize=1)
def _all_peekers() -> list[Peeker]:
    folder = os.path.join(RECORDER_FOLDER, "backends")
    names = (n for n in sorted(os.listdir(folder)) if os.path.exists(f"{folder}/{n}/peeking.py"))
    return [importlib.import_module(f".backends.{n}.peeking", __package__).PEEKER for n in names]


def peekers() -> list[Peeker]:
    """Those whose library has finished loading."""
    modules = ((peeker, loaded(peeker.library)) for peeker in _all_peekers())
    return [p for p, m in modules if m and not getattr(m.__spec__, "_initializing", False)]


def is_safe_to_look() -> bool:
    return all(peeker.is_safe() for peeker in peekers())


def attributes_of(value: Any) -> dict[str, Any]:
    """The object's own `__dict__`, without asking its `__getattr__`."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}
