"""The settings that xenvdiff may apply. Nothing outside this list is taken from a capture."""

from __future__ import annotations

import os
import platform
import re
import subprocess
from collections.abc import Mapping
from dataclasses import replace

from xenvdiff.record.settings import PYTHON_SETTINGS, is_python_setting
from xenvdiff.run.capture import Job, find_interpreter

Settings = Mapping[str, str]
UNSET = "unset"
NO_FMA = "glibc.cpu.hwcaps=-AVX2,-FMA"
_COUNT = r"[1-9]\d{0,2}"
# Each variable, and the values that it may be given.
VARIABLES = {
    "ATEN_CPU_CAPABILITY": "default|avx2|avx512",
    "MKL_CBWR": r"(AUTO|COMPATIBLE|SSE2|SSE4_2|AVX|AVX2|AVX512)(,STRICT)?",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2|AVX|AVX2|AVX512",
    "ONEDNN_MAX_CPU_ISA": "SSE41|AVX|AVX2|AVX2_VNNI|AVX512_CORE(_VNNI|_BF16|_FP16|_AMX)?",
    "ONEDNN_DEFAULT_FPMATH_MODE": "STRICT|BF16|F16|TF32|ANY",
    "OMP_NUM_THREADS": _COUNT,
    "MKL_NUM_THREADS": _COUNT,
    "OPENBLAS_NUM_THREADS": _COUNT,
    "OPENBLAS_CORETYPE": "(?i:Prescott|Core2|Nehalem|Sandybridge|Haswell|Zen|"
    "SkylakeX|Cooperlake|ARMV8)",
    "NPY_DISABLE_CPU_FEATURES": r"(?=.{1,300}$)[A-Z][A-Z0-9_]*( [A-Z][A-Z0-9_]*)*",
    "GLIBC_TUNABLES": r"glibc\.cpu\.hwcaps=(-(AVX|AVX2|AVX512F|FMA|FMA4)(_Usable)?,?){1,8}",
    "PYTHONHASHSEED": r"\d{1,9}",
    "NVIDIA_TF32_OVERRIDE": "0|1",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8|:16:8",
    "TORCHDYNAMO_DISABLE": "0|1",
    "MXNET_SAFE_ACCUMULATION": "0|1",
}
_ASK_NUMPY = (
    "import numpy, sys; m = sys.modules; "
    "print(*(m.get('numpy._core._multiarray_umath') or m['numpy.core._multiarray_umath'])"
    ".__cpu_dispatch__)"
)


def is_allowed(name: str, value: str) -> bool:
    if name in VARIABLES:
        return value == UNSET or re.fullmatch(VARIABLES[name], value, re.ASCII) is not None
    return is_python_setting(name, value)


def applied(job: Job, settings: Settings) -> Job:
    """The job under these settings; `python` and `device` are settings too."""
    in_python = {name: value for name, value in settings.items() if name in PYTHON_SETTINGS}
    variables = {n: v for n, v in settings.items() if n not in (*in_python, "python", "device")}
    removed = [name for name, value in variables.items() if value == UNSET and name in VARIABLES]
    return replace(
        job,
        env={n: v for n, v in {**job.env, **variables}.items() if n not in removed},
        unset=[*job.unset, *removed],
        settings={**job.settings, **in_python},
        python=settings.get("python", job.python),
        device=settings.get("device", job.device),
    )


def with_preset(job: Job, preset: str) -> Job:
    """The user's own --env and --set win over the preset."""
    settings = _portable(job) if preset == "portable" else _deterministic()
    own = {*job.env, *job.settings}
    return applied(job, {name: value for name, value in settings.items() if name not in own})


def _deterministic() -> Settings:
    return {
        "torch.deterministic": "True",
        "cudnn.deterministic": "True",
        "cudnn.benchmark": "False",
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
        "PYTHONHASHSEED": "0",
    }


def _portable(job: Job) -> Settings:
    settings = {
        "ATEN_CPU_CAPABILITY": "default",
        "PYTHONHASHSEED": "0",
        "cudnn.allow_tf32": "False",
        "cuda.matmul.allow_tf32": "False",
        **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    }
    if platform.machine() in ("x86_64", "AMD64"):
        settings.update(MKL_CBWR="COMPATIBLE", ONEDNN_MAX_CPU_ISA="SSE41")
        settings.update(OPENBLAS_CORETYPE="Nehalem", GLIBC_TUNABLES=NO_FMA)
    # numpy's names for its instruction sets change between releases, and a wrong one can raise.
    command = [find_interpreter(job.python), "-c", _ASK_NUMPY]
    asked = subprocess.run(
        command, env={**os.environ, **job.env}, capture_output=True, text=True, check=False
    )
    features = "".join(asked.stdout.splitlines()[-1:])
    if is_allowed("NPY_DISABLE_CPU_FEATURES", features):
        settings["NPY_DISABLE_CPU_FEATURES"] = features
    return settings
