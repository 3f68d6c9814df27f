"""Reads a capture: its manifest at once, its tensors on demand and checked."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from xenvdiff.artifact.container import ContainerReader
from xenvdiff.artifact.dtypes import DTYPES, Array
from xenvdiff.artifact.model import FORMAT_VERSION, Blob, Manifest, TensorRecord
from xenvdiff.artifact.sketch import BUCKETS, SAMPLE_SIZE
from xenvdiff.artifact.trace import TRACE, Trace, unpack_trace
from xenvdiff.errors import DamagedCaptureError, XenvdiffError

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_VERSION = re.compile(rb'"format_version"\s*:\s*(\d{1,9})')


class Capture(Mapping[str, Array]):
    """A capture file, as a mapping from tensor names to numpy arrays."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        _check_signature(self.path)
        self._container = ContainerReader(self.path)
        try:
            self.manifest = self._read_manifest()
        except XenvdiffError:
            self.close()
            raise
        self.records = {record.name: record for record in self.manifest.tensors}

    def _read_manifest(self) -> Manifest:
        text = self._container.manifest()
        version = _VERSION.search(text, 0, 200)
        if version and int(version[1]) > FORMAT_VERSION:
            raise XenvdiffError(
                f"{self.path} has format version {int(version[1])}, and this xenvdiff reads up "
                f"to {FORMAT_VERSION}. Upgrade xenvdiff."
            )
        try:
            manifest = Manifest.model_validate_json(text)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"][:3]))[:80] or "its start"
            raise self._container.damage(f"its manifest is not valid at {place}") from None
        if len({record.name for record in manifest.tensors}) != len(manifest.tensors):
            raise self._container.damage("two tensors have one name")
        if not all(map(_is_consistent, chain(manifest.tensors, *manifest.groups.values()))):
            raise self._container.damage("a tensor's size does not match its shape")
        return manifest

    @property
    def label(self) -> str:
        return self.manifest.label or self.path.name

    @property
    def incompleteness(self) -> str | None:
        reason = self.manifest.incomplete
        return reason and f"{self.path} is incomplete: {reason}. Capture it again."

    def require_complete(self) -> None:
        if self.incompleteness:
            raise XenvdiffError(self.incompleteness)

    def close(self) -> None:
        self._container.close()

    def __enter__(self) -> Capture:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Capture {self.path.name!r}: {len(self)} tensors>"

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[str]:
        return iter(self.records)

    def __contains__(self, name: object) -> bool:
        return name in self.records

    def __getitem__(self, name: str) -> Array:
        record = self.records[name]
        if record.dtype not in DTYPES:
            raise XenvdiffError(f"{self.path}: dtype {record.dtype} needs a newer xenvdiff.")
        if record.data is None:
            raise XenvdiffError(
                f"{self.path} is a summary and does not hold the values of {name}. "
                "Capture again without --summary."
            )
        dtype = DTYPES[record.dtype]
        return dtype.decode(self._read(record.data).view(dtype.stored)).reshape(record.shape)

    def _read(self, blob: Blob) -> Array:
        return np.concatenate([np.empty(0, np.uint8), *self._container.chunks(blob)])

    def raw_chunks(self, blob: Blob) -> Iterator[Array]:
        return self._container.chunks(blob)

    def chunks(self, record: TensorRecord) -> Iterator[Array]:
        """The stored values in order, a MiB at a time."""
        assert record.data is not None
        stored = DTYPES[record.dtype].stored
        return (chunk.view(stored) for chunk in self._container.chunks(record.data))

    def sketch(self, record: TensorRecord) -> Array:
        assert record.sketch is not None
        return self._read(record.sketch).view("<f8")

    def sample(self, record: TensorRecord) -> Array:
        assert record.sample is not None
        return self._read(record.sample).view(DTYPES[record.dtype].stored)

    def trace(self) -> Trace | None:
        blob = self.manifest.attachments.get(TRACE)
        if blob is None:
            return None
        try:
            return unpack_trace(chunk.tobytes() for chunk in self._container.chunks(blob))
        except ValueError:
            raise self._container.damage("its trace is not valid, or is over 1 GiB") from None

    def verify_tensor(self, record: TensorRecord) -> None:
        """Read all that is stored of the tensor; raises DamagedCaptureError."""
        for blob in filter(None, (record.sketch, record.sample)):
            self._read(blob)
        if record.data is not None:
            digest = hashlib.sha256()
            for chunk in self._container.chunks(record.data):
                digest.update(chunk.data)
            if digest.hexdigest() != record.digest:
                raise self._container.damage("stored bytes do not match their digest")

    def verify(self, progress: Callable[[str], None] = lambda _: None) -> list[str]:
        """The names of all that is damaged."""
        manifest, damaged = self.manifest, []
        records = [*manifest.tensors, *(r for group in manifest.groups.values() for r in group)]
        for done, record in enumerate(records):
            progress(f"verifying tensor {done + 1} of {len(records)}")
            try:
                self.verify_tensor(record)
            except DamagedCaptureError:
                damaged.append(record.name)
        for name, blob in manifest.attachments.items():
            try:
                for _ in self._container.chunks(blob):
                    pass
            except DamagedCaptureError:
                damaged.append(name)
        return damaged


def _is_consistent(record: TensorRecord) -> bool:
    if record.dtype not in DTYPES:  # from a later release; it is reported as not compared
        return True
    itemsize = DTYPES[record.dtype].itemsize
    sizes = (
        (record.data, record.size * itemsize),
        (record.sketch, BUCKETS * 8),
        (record.sample, SAMPLE_SIZE * itemsize),
    )
    return record.size < 2**62 and all(blob is None or blob.size == size for blob, size in sizes)


def _check_signature(path: Path) -> None:
    if not path.is_file():
        problem = "is not a plain file" if path.exists() else "does not exist"
        raise XenvdiffError(f"{path} {problem}. Give a file that `xenvdiff capture` wrote.")
    try:
        with path.open("rb") as file:
            start = file.read(len(_HDF5_SIGNATURE))
    except OSError as error:
        raise XenvdiffError(
            f"cannot read {path}: {error.strerror}. Check its permissions."
        ) from None
    if start != _HDF5_SIGNATURE:
        what = "is not a capture (not an HDF5 file)" if start else "is empty"
        raise XenvdiffError(f"{path} {what}. Give a file that `xenvdiff capture` wrote.")
