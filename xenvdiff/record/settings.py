"""The settings that only Python can make, applied just after torch's import."""

from __future__ import annotations

import re
from typing import Any, Callable

_SWITCH = "True|False"


def _flag(path: str) -> Callable[[Any, str], None]:
    def apply(torch: Any, value: str) -> None:
        owner, *middle, name = ["backends", *path.split(".")]
        holder = getattr(torch, owner)
        for part in middle:
            holder = getattr(holder, part)
        current = getattr(holder, name)
        if callable(current):
            current(value == "True")
        else:
            setattr(holder, name, value == "True")

    return apply


# Named as the facts are. Each has the values that it takes, and how to apply one.
PYTHON_SETTINGS: dict[str, tuple[str, Callable[[Any, str], None]]] = {
    "torch.threads": (r"[1-9]\d{0,2}", lambda torch, n: torch.set_num_threads(int(n))),
    "torch.matmul_precision": (
        "highest|high|medium",
        lambda torch, name: torch.set_float32_matmul_precision(name),
    ),
    "torch.default_dtype": (
        "float32|float64",
        lambda torch, name: torch.set_default_dtype(getattr(torch, name)),
    ),
    "torch.deterministic": (
        _SWITCH,
        lambda torch, on: torch.use_deterministic_algorithms(on == "True"),
    ),
    "cpu.flush_denormals": (_SWITCH, lambda torch, on: torch.set_flush_denormal(on == "True")),
    "onednn.enabled": (_SWITCH, _flag("mkldnn.enabled")),
    "attention.flash": (_SWITCH, _flag("cuda.enable_flash_sdp")),
    "attention.mem_efficient": (_SWITCH, _flag("cuda.enable_mem_efficient_sdp")),
    "attention.cudnn": (_SWITCH, _flag("cuda.enable_cudnn_sdp")),
    "attention.fastpath": (_SWITCH, _flag("mha.set_fastpath_enabled")),
    "attention.math_half_reduction": (_SWITCH, _flag("cuda.allow_fp16_bf16_reduction_math_sdp")),
    "cudnn.enabled": (_SWITCH, _flag("cudnn.enabled")),
    "cudnn.benchmark": (_SWITCH, _flag("cudnn.benchmark")),
    "cudnn.deterministic": (_SWITCH, _flag("cudnn.deterministic")),
    "cudnn.allow_tf32": (_SWITCH, _flag("cudnn.allow_tf32")),
    "cuda.matmul.allow_tf32": (_SWITCH, _flag("cuda.matmul.allow_tf32")),
}


def is_python_setting(name: str, value: str) -> bool:
    return name in PYTHON_SETTINGS and re.fullmatch(PYTHON_SETTINGS[name][0], value) is not None


def apply_settings(torch: Any, settings: dict[str, str]) -> list[str]:
    """A note for each setting that this torch lacks."""
    notes = []
    for name, value in settings.items():
        try:
            PYTHON_SETTINGS[name][1](torch, value)
        except (AttributeError, AssertionError):
            notes.append(f"this torch has no setting {name}")
    return notes
