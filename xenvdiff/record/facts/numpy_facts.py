"""numpy's version, its CPU dispatch, and the BLAS that it is linked to."""

from __future__ import annotations

import ctypes
import glob
import os
from typing import Any

from ..imports import loaded
from .reading import Facts, read_quietly

_OPENBLAS_SPELLINGS = ("scipy_openblas_{}64_", "scipy_openblas_{}", "openblas_{}64_", "openblas_{}")


def numpy_facts() -> Facts:
    numpy = loaded("numpy")
    if numpy is None:
        return {}
    core = loaded("numpy._core._multiarray_umath") or loaded("numpy.core._multiarray_umath")

    def dispatch() -> str:
        in_use = [name for name in core.__cpu_dispatch__ if core.__cpu_features__.get(name)]
        return " ".join(in_use) or "baseline"

    def ask(openblas: str, mkl: str | None, kind: Any) -> Any:
        names = [*(s.format(openblas) for s in _OPENBLAS_SPELLINGS), *filter(None, [mkl])]
        for library in _libraries(numpy, core):
            for name in names:
                if hasattr(library, name):
                    function = getattr(library, name)
                    function.restype = kind
                    value = function()
                    return value.decode() if isinstance(value, bytes) else value
        return None

    def blas() -> str:
        config = ask("get_config", None, ctypes.c_char_p)
        if config:
            return " ".join(config.split()[:2])
        built_with = numpy.show_config(mode="dicts")["Build Dependencies"]["blas"]
        return f"{built_with['name']} {built_with['version']}"

    return read_quietly(
        {
            "numpy.version": lambda: numpy.__version__,
            "numpy.cpu_dispatch": dispatch,
            "numpy.cpu_dispatch_built": lambda: " ".join(core.__cpu_dispatch__),
            "numpy.blas": blas,
            "numpy.blas_core": lambda: ask("get_corename", None, ctypes.c_char_p),
            "numpy.blas_threads": lambda: ask(
                "get_num_threads", "MKL_Get_Max_Threads", ctypes.c_int
            ),
        }
    )


def _libraries(numpy: Any, core: Any) -> list[Any]:
    """Symbols resolve through numpy's extension to its own BLAS, except on Windows."""
    folder = os.path.dirname(numpy.__file__)
    bundled = [os.path.join(f, "*openblas*.dll") for f in (folder + ".libs", folder + "/.libs")]
    paths = [core.__file__, *(path for pattern in bundled for path in glob.glob(pattern))]
    return [ctypes.CDLL(path) for path in paths]
