"""The environment variables that can move numbers."""

from __future__ import annotations

import difflib
import os
import re

from ..privacy import fingerprint, scrub
from .reading import Facts

UNSET = "unset"
_NAMES = """
ATEN_CPU_CAPABILITY MKL_CBWR MKL_ENABLE_INSTRUCTIONS MKL_DEBUG_CPU_TYPE MKL_DYNAMIC
ONEDNN_MAX_CPU_ISA DNNL_MAX_CPU_ISA ONEDNN_DEFAULT_FPMATH_MODE DNNL_DEFAULT_FPMATH_MODE
OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS VECLIB_MAXIMUM_THREADS OPENBLAS_CORETYPE
NPY_DISABLE_CPU_FEATURES NPY_ENABLE_CPU_FEATURES NPY_PROMOTION_STATE GLIBC_TUNABLES PYTHONHASHSEED
NVIDIA_TF32_OVERRIDE TORCH_ALLOW_TF32_CUBLAS_OVERRIDE TRITON_F32_DEFAULT CUBLAS_WORKSPACE_CONFIG
PYTORCH_MPS_FAST_MATH PYTORCH_MPS_PREFER_METAL PYTORCH_ENABLE_MPS_FALLBACK
ROCBLAS_INTERNAL_FP16_ALT_IMPL MIOPEN_DEBUG_CONVOLUTION_ATTRIB_FP16_ALT_IMPL HIPBLASLT_ALLOW_TF32
TORCH_BLAS_PREFER_CUBLASLT TORCH_BLAS_PREFER_HIPBLASLT TORCH_ROCM_FA_PREFER_CK
TORCH_LINALG_PREFER_CUSOLVER PYTORCH_TUNABLEOP_ENABLED TORCHDYNAMO_DISABLE TORCH_COMPILE_DISABLE
NCCL_ALGO NCCL_NVLS_ENABLE NCCL_MAX_NCHANNELS MXNET_SAFE_ACCUMULATION
"""
VARIABLES = tuple(_NAMES.split())
# Real variables that are spelt much like one of ours.
_NOT_MISSPELT = ("NCCL_MIN_NCHANNELS", "MKLDNN_MAX_CPU_ISA", "NCCL_MNNVL_ENABLE")
_SETTING = re.compile(r"[\w.,:;=+\- ]{0,200}")


def variable_facts() -> Facts:
    return {"env." + name: _value(os.environ.get(name)) for name in VARIABLES}


def _value(text: str | None) -> str:
    if text is None:
        return UNSET
    return scrub(text) if _SETTING.fullmatch(text) else fingerprint(text)


def misspelt_variables() -> dict[str, str]:
    """Variables that are set and are nearly one of ours, with the name that was probably meant."""
    found = {}
    for name in os.environ:
        if name not in VARIABLES and name not in _NOT_MISSPELT:
            for meant in difflib.get_close_matches(name.upper(), VARIABLES, n=1, cutoff=0.92):
                found[scrub(name)] = meant
    return found
