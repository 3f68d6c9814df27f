"""A library whose accumulation flag is wired backwards, as MXNet's once was.

xenvdiff sweep backwards_flag.py:run --vary MXNET_SAFE_ACCUMULATION=0,1 --reference
"""

import os

import torch


def library_sum(rows):
    safe = os.environ.get("MXNET_SAFE_ACCUMULATION") == "1"
    accumulator = torch.float16 if safe else torch.float32  # the fault: these are swapped
    totals = torch.zeros(len(rows), dtype=accumulator)
    for column in rows.t():
        totals += column
    return totals.float()


def run():
    rows = torch.rand(64, 2000, generator=torch.Generator().manual_seed(0)).half()
    return {"rows": rows, "totals": library_sum(rows)}
