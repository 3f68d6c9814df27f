"""An operator that varies from run to run, on a GPU and on a CPU with two or more threads.

xenvdiff capture atomic_adds.py:run --repeat 5 -o a.h5
xenvdiff capture atomic_adds.py:deterministic --repeat 5 -o b.h5
"""

import torch


def run(device="cpu"):
    generator = torch.Generator().manual_seed(0)
    values = torch.rand(1_000_000, generator=generator).to(device)
    bins = torch.randint(200, values.shape, generator=generator).to(device)
    totals = torch.zeros(200, device=device).index_put_((bins,), values, accumulate=True)
    return {"largest": values.max(), "totals": totals}


def deterministic(device="cpu"):
    torch.use_deterministic_algorithms(True)
    return run(device)
