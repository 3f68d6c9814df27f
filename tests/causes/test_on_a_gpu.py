"""Real GPU runs; skipped without one."""

import pytest
import torch
from support import EXAMPLES, capture, drifted, manifest

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
TARGET = f"{EXAMPLES}/new_gpu.py:run"


def test_cpu_against_gpu_is_rounding_by_device():
    report = drifted(capture(TARGET, "a.h5"), capture(TARGET, "b.h5", "--device", "cuda"))
    assert (report.verdict, report.causes[0].id) == ("rounding", "device")
    run = manifest("b.h5").run
    assert run.facts["gpu.name"] == torch.cuda.get_device_name()
    assert all(probe.digest for name, probe in run.probes.items() if name.endswith("@cuda"))
    assert "gpu.capability" not in manifest("a.h5").run.facts


def test_tf32_is_named():
    capture(TARGET, "a.h5", "--device", "cuda")
    report = drifted("a.h5", capture(TARGET, "b.h5", "--device", "cuda", "--", "allow-tf32"))
    assert (report.verdict, report.causes[0].id) == ("different", "matmul-precision")
