"""What the probes of every library share."""

from __future__ import annotations

from typing import Any, Optional, Sequence, Tuple

# The bytes to digest, and what they mean in words where that can be said.
Outcome = Tuple[bytes, Optional[str]]
# The mantissa bits that `mantissa_reading` can tell apart.
MANTISSA_STEPS = tuple(range(1, 17))


def scramble(index: Any) -> Any:
    """Integers spread over [-2^23, 2^23), which float32 holds exactly."""
    mixed = (index * 48271 + 11) % 2147483647
    return mixed * mixed % 2147483647 % (1 << 24) - (1 << 23)


def mantissa_reading(what: str, results: Sequence[float]) -> str:
    """Reads the results of passing 1 + 2^-k through an operator, for each k in MANTISSA_STEPS."""
    for step, result in zip(MANTISSA_STEPS, results):
        if abs(result - (1 + 2.0**-step)) > 2.0 ** -(step + 1):
            return f"float32 {what} keeps {step - 1} mantissa bits"
    return f"float32 {what} keeps 23 mantissa bits"


def accumulation_reading(wide: bool) -> Outcome:
    reading = "16-bit sums accumulate in " + ("float32" if wide else "a narrower type")
    return reading.encode(), reading
