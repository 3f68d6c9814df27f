"""A library whose accumulation flag is wired backwards, as MXNet's once was.

xenvdiff capture backwards_flag.py:run --env MXNET_SAFE_ACCUMULATION=0 -o a.h5
xenvdiff capture backwards_flag.py:run --env MXNET_SAFE_ACCUMULATION=1 -o b.h5
"""

import os

import numpy as np


def library_sum(rows):
    safe = os.environ.get("MXNET_SAFE_ACCUMULATION") == "1"
    accumulator = np.float16 if safe else np.float32  # the fault: these are swapped
    return np.cumsum(rows, axis=1, dtype=accumulator)[:, -1].astype(np.float32)


def run():
    rows = np.random.default_rng(0).random((64, 2000)).astype(np.float16)
    return {"rows": rows, "totals": library_sum(rows)}
