"""torch's build and its settings. Nothing here starts a CUDA context."""

from __future__ import annotations

import ctypes
import functools
import os
import re
from typing import Any, Callable

from ..imports import loaded
from .reading import Facts, read_quietly
from .system import flushes_subnormals

# Fact, and its attribute path under `torch`; a path that ends in () is called.
_SETTINGS = {
    "torch.threads": "get_num_threads()",
    "torch.default_dtype": "get_default_dtype()",
    "torch.deterministic": "are_deterministic_algorithms_enabled()",
    "torch.deterministic_warn_only": "is_deterministic_algorithms_warn_only_enabled()",
    "torch.fill_uninitialized": "utils.deterministic.fill_uninitialized_memory",
    "torch.matmul_precision": "get_float32_matmul_precision()",
    "onednn.enabled": "backends.mkldnn.enabled",
    "onednn.deterministic": "backends.mkldnn.deterministic",
    "onednn.matmul.fp32_precision": "backends.mkldnn.matmul.fp32_precision",
    "onednn.conv.fp32_precision": "backends.mkldnn.conv.fp32_precision",
    "onednn.rnn.fp32_precision": "backends.mkldnn.rnn.fp32_precision",
    "cuda.matmul.fp32_precision": "backends.cuda.matmul.fp32_precision",
    "cuda.matmul.allow_tf32": "backends.cuda.matmul.allow_tf32",
    "cuda.matmul.fp16_reduction": "backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.bf16_reduction": "backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
    "cuda.matmul.fp16_reduction_split_k": (
        "backends.cuda.matmul.allow_fp16_reduced_precision_reduction_split_k"
    ),
    "cuda.matmul.bf16_reduction_split_k": (
        "backends.cuda.matmul.allow_bf16_reduced_precision_reduction_split_k"
    ),
    "cuda.matmul.fp16_accumulation": "backends.cuda.matmul.allow_fp16_accumulation",
    "cudnn.conv.fp32_precision": "backends.cudnn.conv.fp32_precision",
    "cudnn.rnn.fp32_precision": "backends.cudnn.rnn.fp32_precision",
    "cudnn.allow_tf32": "backends.cudnn.allow_tf32",
    "cudnn.enabled": "backends.cudnn.enabled",
    "cudnn.benchmark": "backends.cudnn.benchmark",
    "cudnn.deterministic": "backends.cudnn.deterministic",
    "attention.flash": "backends.cuda.flash_sdp_enabled()",
    "attention.mem_efficient": "backends.cuda.mem_efficient_sdp_enabled()",
    "attention.math": "backends.cuda.math_sdp_enabled()",
    "attention.cudnn": "backends.cuda.cudnn_sdp_enabled()",
    "attention.math_half_reduction": "backends.cuda.fp16_bf16_reduction_math_sdp_allowed()",
    "attention.fastpath": "backends.mha.get_fastpath_enabled()",
}
# From mkl_types.h. MKL reports BRANCH_OFF (1) where no branch was asked for.
_MKL_BRANCHES = {0: "off", 1: "off", 2: "AUTO", 3: "COMPATIBLE", 4: "SSE2", 6: "SSSE3"}
_MKL_BRANCHES.update({7: "SSE4_1", 8: "SSE4_2", 9: "AVX", 10: "AVX2", 12: "AVX512"})


def _follow(torch: Any, path: str) -> Any:
    value = functools.reduce(getattr, path.rstrip("()").split("."), torch)
    value = value() if path.endswith("()") else value
    return str(value).replace("torch.", "") if isinstance(value, torch.dtype) else value


def _world_size(torch: Any) -> int:
    ranks = torch.distributed
    if ranks.is_available() and ranks.is_initialized():
        return int(ranks.get_world_size())
    return int(os.environ.get("WORLD_SIZE", "1"))  # the group may have been destroyed by now


def setting_readers(torch: Any) -> dict[str, Callable[[], Any]]:
    """Settings that are safe to read at any time: none fixes the CPU dispatch."""
    readers: dict[str, Callable[[], Any]] = {
        key: functools.partial(_follow, torch, path) for key, path in _SETTINGS.items()
    }
    return {**readers, "cpu.flush_denormals": flushes_subnormals}


def torch_facts(may_touch_driver: bool) -> Facts:
    torch = loaded("torch")
    if torch is None:
        return {}

    @functools.lru_cache(maxsize=1)
    def config() -> str:
        # On a GPU build this wakes the driver, after which the user's process cannot fork.
        gpu_build = torch.version.cuda or torch.version.hip
        safe = may_touch_driver or not gpu_build or torch.cuda.is_initialized()
        return str(torch.__config__.show()) if safe else ""

    def built_with(pattern: str) -> str | None:
        match = re.search(pattern, config())
        return match.group(1) if match else None

    def capability() -> str | None:
        getter = getattr(getattr(torch.backends, "cpu", None), "get_cpu_capability", None)
        name = getter() if getter else built_with(r"CPU capability usage: (.+)")
        return "DEFAULT" if name == "NO AVX" else name

    def mkl_branch() -> str:
        branch = ctypes.CDLL(torch._C.__file__).mkl_serv_cbwr_get(1)
        return _MKL_BRANCHES.get(branch, f"branch {branch}")

    return read_quietly(
        {
            "torch.version": lambda: torch.__version__,
            "torch.blas": lambda: built_with(r"BLAS_INFO=(\w+)"),
            "cpu.capability": capability,
            "mkl.version": lambda: built_with(r"Math Kernel Library Version ([\d.]+)"),
            "mkl.cbwr": mkl_branch,
            "onednn.version": lambda: built_with(r"(?:MKL-DNN|oneDNN) v([\d.]+)"),
            "cuda.version": lambda: torch.version.cuda or "none",
            "rocm.version": lambda: torch.version.hip or "none",
            "mps.built": lambda: torch.backends.mps.is_built(),
            "distributed.world_size": lambda: _world_size(torch),
            "torch.autocast": lambda: "off",
            **setting_readers(torch),
        }
    )
