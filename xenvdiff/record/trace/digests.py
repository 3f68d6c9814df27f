"""Digests of tensors as operators see them, and which operator last wrote each one."""

from __future__ import annotations

import hashlib
from typing import Any

from ..convert import tensor_bytes
from ..probes.common import scramble

UNREADABLE = ""
_LARGE = 1 << 18  # bytes; below this, hashing again is as cheap as checking a cached digest
_SKETCHED, _SKETCH_SUMS = 1 << 14, 8


class Digests:
    def __init__(self, torch: Any) -> None:
        import numpy
        from torch.multiprocessing.reductions import StorageWeakRef

        self._torch, self._numpy, self._weak = torch, numpy, StorageWeakRef
        self._signs = 1.0 - 2.0 * (scramble(numpy.arange(_SKETCHED, dtype="int64")) > 0)
        # By storage. Holding a weak reference keeps its address from being used again.
        self._writers: dict[Any, int] = {}
        self._cached: dict[Any, dict[Any, tuple[int, str]]] = {}

    def _storage(self, tensor: Any) -> Any:
        try:
            return self._weak(tensor.untyped_storage())
        except Exception:  # sparse and other tensors without one storage
            return None

    def writer_of(self, tensor: Any) -> int:
        """The number of the last call that wrote this memory, or -1."""
        return self._writers.get(self._storage(tensor), -1)

    def note_written(self, tensor: Any, number: int) -> None:
        storage = self._storage(tensor)
        if storage is not None:
            self._writers[storage] = number

    def digest(self, tensor: Any, fresh: bool = False) -> str:
        """Of the values in row-major order, so that strides and device do not count."""
        if fresh:  # just written
            self._cached.pop(self._storage(tensor), None)
        try:
            return self._digest(tensor)
        except Exception:  # meta, fake and wrapper tensors
            return UNREADABLE

    def _digest(self, tensor: Any) -> str:
        if tensor.is_quantized:
            return self._digest(tensor.dequantize())
        if tensor.is_sparse:
            return _hash(
                f"{self._digest(tensor._indices())}{self._digest(tensor._values())}".encode()
            )
        if tensor.layout != self._torch.strided:
            return self._digest(tensor.to_dense())
        if tensor.numel() * tensor.element_size() < _LARGE:
            return _hash(tensor_bytes(tensor).payload)
        if tensor.dim() == 2 and not tensor.is_contiguous() and tensor.t().is_contiguous():
            # Linear layers transpose their weights at each call, and copying those is slow.
            return _hash(self._digest(tensor.t()).encode())
        read = tensor_bytes(tensor)
        # numpy or a Triton kernel can write behind our back; a quick sum of the words shows that.
        size = read.payload.nbytes
        check = int(self._numpy.frombuffer(read.payload, "uint64", size // 8).sum())
        is_dense = tensor.is_contiguous()
        view = tensor.storage_offset(), size, None if is_dense else (tensor.shape, tensor.stride())
        cached = self._cached.setdefault(self._storage(tensor), {})
        if cached.get(view, (None,))[0] != check:
            cached[view] = check, _hash(read.payload)
        return cached[view][1]

    def sketch(self, tensor: Any) -> list[float]:
        """The norm of up to 16,384 evenly spaced values, then 8 signed sums of them."""
        numpy, count = self._numpy, tensor.numel()
        try:
            if not (count and tensor.is_floating_point()):
                return []
            spaced = tensor.reshape(-1)[:: (count - 1) // _SKETCHED + 1 | 1]
            read = tensor_bytes(spaced.cpu().double())
        except Exception:
            return []
        values = numpy.frombuffer(read.payload, "float64")
        signed = numpy.zeros(-(-values.size // _SKETCH_SUMS) * _SKETCH_SUMS)
        ordinary = abs(values) < 1e30  # neither NaN nor a mask
        numpy.multiply(values, self._signs[: values.size], signed[: values.size], where=ordinary)
        norm = float(numpy.sqrt(numpy.square(signed).sum()))
        return [norm, *signed.reshape(_SKETCH_SUMS, -1).sum(axis=1).tolist()]


def _hash(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
