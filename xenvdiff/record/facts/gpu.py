"""The GPU, its driver and its libraries."""

from __future__ import annotations

import shutil
from typing import Any, Callable, Iterable

from ..imports import loaded
from .reading import Facts, command_output, read_quietly


def gpu_facts(devices: Iterable[str]) -> Facts:
    torch = loaded("torch")
    readers: dict[str, Callable[[], Any]] = {"gpu.name": lambda: "none"}
    if shutil.which("nvidia-smi"):
        readers["gpu.name"] = lambda: _ask_driver("name")
        readers["gpu.driver"] = lambda: _ask_driver("driver_version")
    if torch is None:
        return read_quietly(readers)
    # Each getter below would start a context, so it is used only where the target already has.
    if torch.cuda.is_initialized():
        used = sorted(device for device in devices if device.startswith("cuda"))

        def card() -> Any:
            return torch.cuda.get_device_properties(used[0] if used else None)

        readers["gpu.name"] = lambda: card().name
        readers["gpu.capability"] = lambda: f"{card().major}.{card().minor}"
        readers["gpu.multiprocessors"] = lambda: card().multi_processor_count
        readers["cudnn.version"] = lambda: torch.backends.cudnn.version()
        if torch.version.hip:
            readers["gpu.architecture"] = lambda: card().gcnArchName
    elif any(device.startswith("mps") for device in devices):
        readers["gpu.name"] = lambda: "Apple GPU"
    return read_quietly(readers)


def _ask_driver(field: str) -> str:
    answer = command_output("nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader")
    return answer.splitlines()[0]
