"""A probe of MXNet, whose accumulation flag was once wired backwards."""

from __future__ import annotations

from typing import Any

from .common import Outcome, accumulation_reading


def half_accumulation(mxnet: Any) -> Outcome:
    # Summed in float16 itself, even with compensation, the small terms are lost.
    terms = mxnet.nd.array([2048.0, 2.0**-10, 1.0, -2048.0] * 64, dtype="float16")
    return accumulation_reading(abs(float(terms.sum().asscalar()) - 64.0625) < 0.01)


PROBES = ((half_accumulation, 1),)
