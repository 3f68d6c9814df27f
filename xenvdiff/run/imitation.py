"""Which settings would make this machine behave as another capture's did."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xenvdiff.artifact.model import UNKNOWN, Run
from xenvdiff.run.settings import NO_FMA, UNSET, is_allowed


@dataclass(frozen=True)
class Candidate:
    name: str
    value: str
    cause: str


# Settings that a capture records as they are, and the cause that each stands for.
_VARIABLES = {
    "MKL_CBWR": "blas",
    "MKL_ENABLE_INSTRUCTIONS": "blas",
    "ONEDNN_MAX_CPU_ISA": "onednn",
    "ONEDNN_DEFAULT_FPMATH_MODE": "matmul-precision",
    "GLIBC_TUNABLES": "libm",
    "PYTHONHASHSEED": "hash-seed",
    "NVIDIA_TF32_OVERRIDE": "matmul-precision",
    "TORCHDYNAMO_DISABLE": "compile",
    "MXNET_SAFE_ACCUMULATION": "accumulation-precision",
}
_IN_PYTHON = {
    "onednn.enabled": "onednn",
    "torch.matmul_precision": "matmul-precision",
    "torch.default_dtype": "dtype",
    "torch.deterministic": "nondeterminism",
    "cpu.flush_denormals": "denormals",
    "attention.flash": "attention-backend",
    "attention.fastpath": "attention-backend",
    "attention.math_half_reduction": "accumulation-precision",
}
_ON_GPU = {
    "attention.mem_efficient": "attention-backend",
    "attention.cudnn": "attention-backend",
    "cudnn.enabled": "device",
    "cudnn.benchmark": "cudnn-autotune",
    "cudnn.allow_tf32": "matmul-precision",
    "cuda.matmul.allow_tf32": "matmul-precision",
}
# Where no fact tells how the other machine chose, a probe that differs says what to try.
_BY_PROBE = {
    "python.libm": [Candidate("GLIBC_TUNABLES", NO_FMA, "libm")],
    "torch.convolution": [
        Candidate("ONEDNN_MAX_CPU_ISA", isa, "onednn")
        for isa in ("AVX2", "SSE41", "AVX512_CORE", "AVX")
    ],
    "torch.matmul": [
        *(Candidate("MKL_CBWR", branch, "blas") for branch in ("COMPATIBLE", "AVX2", "AVX512")),
        *(Candidate("MKL_ENABLE_INSTRUCTIONS", isa, "blas") for isa in ("AVX2", "SSE4_2")),
    ],
}


def _in_effect(run: Run, key: str) -> str:
    """A value that held for a part of the run is the telling one."""
    return str(next(iter(run.held.get(key, ())), run.facts.get(key, UNKNOWN)))


def from_facts(other: Run, here: Run) -> list[Candidate]:
    return [c for c in _from_facts(other, here) if is_allowed(c.name, c.value)]


def _from_facts(other: Run, here: Run) -> Iterator[Candidate]:
    def theirs(key: str) -> str | None:
        values = [_in_effect(run, key) for run in (other, here)]
        return values[0] if values[0] != values[1] and UNKNOWN not in values else None

    if capability := theirs("cpu.capability"):
        yield Candidate("ATEN_CPU_CAPABILITY", capability.lower(), "cpu-vector-isa")
    if dispatch := theirs("numpy.cpu_dispatch"):
        built = _in_effect(here, "numpy.cpu_dispatch_built").split()
        off = " ".join(name for name in built if name not in dispatch.split())
        yield Candidate("NPY_DISABLE_CPU_FEATURES", off or UNSET, "cpu-vector-isa")
    if core := theirs("numpy.blas_core"):
        named = _in_effect(other, "env.OPENBLAS_CORETYPE")
        yield Candidate("OPENBLAS_CORETYPE", core if named == UNSET else named, "blas")
    threads, blas_threads = theirs("torch.threads"), theirs("numpy.blas_threads")
    if threads:
        # The variable is capped at the number of cores, and loses against MKL's own.
        fewer = (
            threads.isdecimal()
            and len(threads) < 4
            and int(threads) < int(here.facts["torch.threads"])
        )
        by_variable = fewer and here.facts.get("env.MKL_NUM_THREADS") == UNSET
        yield Candidate(
            "OMP_NUM_THREADS" if by_variable else "torch.threads", threads, "thread-count"
        )
    if blas_threads:
        yield Candidate("OPENBLAS_NUM_THREADS", blas_threads, "thread-count")
    for name, cause in _VARIABLES.items():
        if value := theirs("env." + name) or (
            name.startswith("ONEDNN") and theirs("env." + name[3:].replace("DNN", "DNNL"))
        ):
            yield Candidate(
                name,
                value.upper() if name.startswith("ONEDNN") and value != UNSET else value,
                cause,
            )
    on_gpu = any(device != "cpu" for device in here.usage.devices)
    for name, cause in {**_IN_PYTHON, **(_ON_GPU if on_gpu else {})}.items():
        if value := theirs(name):
            yield Candidate(name, value, cause)


def differing_probes(other: Run, here: Run) -> list[str]:
    pairs = ((name, probe, here.probes.get(name)) for name, probe in other.probes.items())
    return [
        name
        for name, a, b in pairs
        if b and a.version == b.version and a.digest and b.digest and a.digest != b.digest
        if name != "python.set_order"  # it differs between any two processes
    ]


def guesses(probe: str) -> list[Candidate]:
    return _BY_PROBE.get(probe, [])


def beyond_imitation(other: Run, here: Run) -> list[str]:
    """Differences that remain, and that no setting reaches."""
    keys = [
        "cpu.architecture",
        "os.name",
        "gpu.name",
        "torch.version",
        "numpy.version",
        "torch.blas",
    ]
    keys += ["cpu.capability", "python.version", "code.file", "code.function", "torch.autocast"]
    keys += [key for key in other.facts if key.startswith(("package.", "given."))]
    values = {key: [_in_effect(run, key) for run in (other, here)] for key in keys}
    found = [f"{key}: {a} there, {b} here" for key, (a, b) in values.items() if UNKNOWN != a != b]
    probes = differing_probes(other, here)
    return found + [f"these probes still give other bits: {', '.join(probes)}"] * bool(probes)
