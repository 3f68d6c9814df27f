"""A float32 test that fails where matmul uses TF32, as it did by default in torch 1.7 to 1.11.

On an Ampere or later GPU:
    xenvdiff capture new_gpu.py:run -o a.h5
    xenvdiff capture new_gpu.py:run --device cuda -o b.h5 -- allow-tf32
Most CPUs ignore that flag, and the capture says so. To see the report without a GPU, pass
`-- imitate-tf32`, which rounds the operands of `@` in software.
"""

import sys

import torch


def round_to_tf32(tensor):
    if tensor.dtype != torch.float32:
        return tensor
    return ((tensor.contiguous().view(torch.int32) + 0xFFF) & ~0x1FFF).view(torch.float32)


def run(device="cpu"):
    if "allow-tf32" in sys.argv:
        torch.set_float32_matmul_precision("high")
    if "imitate-tf32" in sys.argv:
        torch.Tensor.__matmul__ = lambda a, b: torch.matmul(round_to_tf32(a), round_to_tf32(b))
    generator = torch.Generator().manual_seed(0)
    x, weight = (torch.rand(2, 256, 256, generator=generator) - 0.5).to(device)
    return {"x": x, "weight": weight, "product": x @ weight}
