"""Runs every probe that applies, after the user's code."""

from __future__ import annotations

import hashlib
import warnings
from typing import Any, Iterable

from ..imports import loaded
from . import mxnet_probes, numpy_probes, python_probes, torch_probes


def run_probes(devices: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Results by `library.name`, with `@cuda` or `@mps` appended off the CPU."""
    results = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results.update(_run("python", python_probes.PROBES, "", None))
        numpy, torch = loaded("numpy"), loaded("torch")
        if numpy is not None:
            with numpy.errstate(all="ignore"):
                results.update(_run("numpy", numpy_probes.PROBES, "", numpy))
        if loaded("mxnet") is not None:
            results.update(_run("mxnet", mxnet_probes.PROBES, "", loaded("mxnet")))
        if torch is not None:
            by_kind = {device.split(":")[0]: device for device in sorted(devices, reverse=True)}
            for kind, device in {**by_kind, "cpu": "cpu"}.items():
                bench = torch_probes.Bench(torch, device)
                suffix = "" if kind == "cpu" else "@" + kind
                with torch.no_grad():
                    results.update(_run("torch", torch_probes.PROBES, suffix, bench))
    return results


def _run(library: str, probes: Any, suffix: str, argument: Any) -> dict[str, dict[str, Any]]:
    results = {}
    for probe, version in probes:
        result: dict[str, Any] = {"version": version}
        try:
            data, result["reading"] = probe(argument)
            result["digest"] = hashlib.sha256(data).hexdigest()[:12]
        except Exception as error:
            result["failure"] = type(error).__name__
        results[f"{library}.{probe.__name__}{suffix}"] = result
    return results
