"""A target for the tests: a training step, with a fault planted in one operator's kernel."""

import json
import sys

import torch
from torch import nn
from torch.utils import _python_dispatch as dispatch


class Saboteur(dispatch.TorchDispatchMode):
    """Sits below the tracer, which so sees the fault as the kernel's own result."""

    def __init__(self, name, ordinal):
        super().__init__()
        self.name, self.remaining = name, ordinal

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function._schema.name.replace("::", ".") == self.name:
            self.remaining -= 1
            if self.remaining == -1:
                results = result if isinstance(result, tuple) else [result]
                first = next(r for r in results if r is not None)
                first[(0,) * first.dim()] += 1e-3 * (1 + first.abs().max())
        return result


def step(kind):
    torch.manual_seed(0)
    if kind == "cnn":
        block = [nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
        net = nn.Sequential(*block, nn.Conv2d(6, 4, 3), nn.GELU(), nn.Flatten(), nn.Linear(36, 5))
        x = torch.rand(4, 3, 12, 12)
    else:
        layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, batch_first=True)
        net = nn.Sequential(layer, nn.Flatten(), nn.Linear(96, 5))
        x = torch.rand(4, 6, 16)
    loss = nn.functional.cross_entropy(net(x), torch.arange(4))
    loss.backward()
    return {"net": net, "loss": loss}


def run():
    kind, *fault = json.loads(sys.argv[1])
    if fault:
        above = [dispatch._pop_mode() for _ in range(torch._C._len_torch_dispatch_stack())]
        for mode in (Saboteur(*fault), *above):
            dispatch._push_mode(mode)
    try:
        return step(kind)
    finally:
        if fault:
            for _ in range(len(above) + 1):
                dispatch._pop_mode()
            for mode in above:
                dispatch._push_mode(mode)
