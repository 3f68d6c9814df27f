"""The HDF5 container: numbered one-dimensional datasets and a manifest. Only this imports h5py.

Files come from strangers, so the reader takes nothing but what the writer makes.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xxhash

from xenvdiff.artifact.dtypes import Array
from xenvdiff.artifact.model import Blob
from xenvdiff.errors import DamagedCaptureError, XenvdiffError

CHUNK = 1 << 20  # bytes under one checksum
MAX_MANIFEST = 512 << 20
_MANIFEST = "manifest"
_LARGEST_PACKED = 1 << 16
_PACK_SIZE = 4 << 20
_DEFLATE, _FLETCHER32 = 1, 3
_STORED_RAW = 1  # a chunk's filter mask: its first filter was skipped

Buffer = bytes | bytearray | memoryview


def checksum(data: Buffer | Array) -> str:
    return xxhash.xxh3_64_hexdigest(data)  # type: ignore[arg-type]


def _zero_share(chunk: Buffer) -> float:
    sample = np.frombuffer(chunk, np.uint8)[::61]
    return 1 - int(np.count_nonzero(sample)) / sample.size


class ContainerWriter:
    def __init__(self, path: Path) -> None:
        self._file = h5py.File(path, "w", libver=("v110", "v110"), locking=False)
        self._datasets = 0
        self._pack = bytearray()
        self._pack_name = self._new_name()

    def _new_name(self) -> str:
        self._datasets += 1
        return str(self._datasets - 1)

    def write(self, chunks: Iterable[Buffer], size: int, stored: str = "|u1") -> Blob:
        """Store `size` bytes that arrive in pieces of CHUNK. Small runs share a dataset."""
        if size <= _LARGEST_PACKED:
            return self._write_packed(b"".join(chunks))
        name, dtype = self._new_name(), np.dtype(stored)
        checksums: list[str] = []
        dataset = None
        try:
            for chunk in chunks:
                start = len(checksums) * CHUNK // dtype.itemsize
                if dataset is None:
                    dataset, compressed = self._create(name, size, dtype, chunk)
                if compressed:
                    self._write_compressed(dataset, start, chunk, min(size, CHUNK))
                else:
                    values = np.frombuffer(chunk, dtype)
                    dataset[start : start + values.size] = values
                checksums.append(checksum(chunk))
        except EOFError:
            if dataset is not None:
                del self._file[name]
            raise
        return Blob(dataset=name, size=size, checksums=checksums)

    def _create(self, name: str, size: int, dtype: Any, first: Buffer) -> tuple[Any, bool]:
        # Dense floats shrink by a tenth at best, at 35 MB/s; embedding gradients a hundredfold.
        compressed = _zero_share(first) > 0.75
        options = {"chunks": (len(first) // dtype.itemsize,), "compression": "gzip"}
        shape = (size // dtype.itemsize,)
        dataset = self._file.create_dataset(name, shape, dtype, **(options if compressed else {}))
        return dataset, compressed

    @staticmethod
    def _write_compressed(dataset: Any, start: int, chunk: Buffer, full_size: int) -> None:
        padded = bytes(chunk).ljust(full_size, b"\0")
        if _zero_share(padded) > 0.25:
            dataset.id.write_direct_chunk((start,), zlib.compress(padded, 1))
        else:
            dataset.id.write_direct_chunk((start,), padded, _STORED_RAW)

    def _write_packed(self, data: bytes) -> Blob:
        if len(self._pack) + len(data) > _PACK_SIZE:
            self._flush_pack()
        offset, checksums = len(self._pack), [checksum(data)] if data else []
        self._pack += data
        return Blob(dataset=self._pack_name, offset=offset, size=len(data), checksums=checksums)

    def _flush_pack(self) -> None:
        self._file.create_dataset(self._pack_name, data=np.frombuffer(bytes(self._pack), np.uint8))
        self._pack, self._pack_name = bytearray(), self._new_name()

    def finish(self, manifest: bytes) -> None:
        self._flush_pack()
        text, chunks = np.frombuffer(manifest, np.uint8), (min(len(manifest), 1 << 16),)
        self._file.create_dataset(_MANIFEST, data=text, chunks=chunks, fletcher32=True)
        self._file.close()

    def abandon(self) -> None:
        with contextlib.suppress(Exception):
            self._file.close()


class ContainerReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._pack: tuple[str, bytes] | None = None
        with self._boundary():
            self._file = h5py.File(path, "r", locking=False)

    def close(self) -> None:
        self._file.close()

    @contextlib.contextmanager
    def _boundary(self) -> Iterator[None]:
        """HDF5 reports damage through many exception types."""
        try:
            yield
        except XenvdiffError:
            raise
        except Exception as error:
            cut_short = "truncated" in str(error)
            raise self.damage("it is cut short" if cut_short else "HDF5 cannot read it") from error

    def damage(self, what: str) -> DamagedCaptureError:
        return DamagedCaptureError(f"{self._path} is damaged: {what}. Copy or capture it again.")

    def _decline(self, what: str) -> XenvdiffError:
        return XenvdiffError(
            f"{self._path} uses {what}, which xenvdiff never writes and will not read. "
            "Ask for the file as `xenvdiff capture` wrote it."
        )

    def _open(self, name: str, allowed_filter: int) -> tuple[Any, bool]:
        """The dataset, and whether it is filtered. Each check comes before what it guards."""
        if not isinstance(self._file.get(name, getlink=True), h5py.HardLink):
            if name not in list(self._file):
                raise self.damage(f"dataset {name} is missing")
            raise self._decline("a link")
        dataset = self._file[name]
        if not isinstance(dataset, h5py.Dataset):
            raise self._decline("a group in place of a dataset")
        creation = dataset.id.get_create_plist()
        if creation.get_layout() == h5py.h5d.VIRTUAL or creation.get_external_count():
            raise self._decline("data kept in another file")
        filters = [creation.get_filter(place)[0] for place in range(creation.get_nfilters())]
        if filters not in ([], [allowed_filter]):
            raise self._decline("another compression filter")
        dtype = dataset.dtype
        if len(dataset.shape or ()) != 1 or dtype.kind not in "biufc" or dtype.itemsize > 16:
            raise self._decline("a dataset of another shape or type")
        if dataset.chunks and dataset.chunks[0] * dtype.itemsize > CHUNK:
            raise self._decline("oversized chunks")
        if allowed_filter not in filters or allowed_filter == _FLETCHER32:
            on_disk = min(dataset.id.get_storage_size(), self._file.id.get_filesize())
            if on_disk < dataset.shape[0] * dtype.itemsize:
                raise self.damage(f"dataset {name} is shorter than it claims")
        return dataset, bool(filters)

    def manifest(self) -> bytes:
        with self._boundary():
            if not self._file.id.links.exists(_MANIFEST.encode()):
                raise XenvdiffError(
                    f"{self._path} is an HDF5 file, but not a capture: it has no manifest. "
                    "Make one with `xenvdiff capture`."
                )
            dataset, _ = self._open(_MANIFEST, _FLETCHER32)
            if dataset.nbytes > MAX_MANIFEST:
                raise self._decline(f"a manifest over {MAX_MANIFEST >> 20} MiB")
            return bytes(dataset[()].tobytes())

    def chunks(self, blob: Blob) -> Iterator[Array]:
        """The blob's bytes in pieces of CHUNK, each checked."""
        if len(blob.checksums) != -(-blob.size // CHUNK):
            raise self.damage("a tensor's checksums do not cover it")
        with self._boundary():
            for chunk, expected in zip(self._unchecked(blob), blob.checksums, strict=True):
                if checksum(chunk) != expected:
                    raise self.damage("stored bytes do not match their checksum")
                yield chunk

    def _unchecked(self, blob: Blob) -> Iterator[Array]:
        if blob.size == 0:
            return
        if blob.size <= _LARGEST_PACKED:
            yield np.frombuffer(self._read_pack(blob.dataset), np.uint8, blob.size, blob.offset)
            return
        dataset, compressed = self._open(blob.dataset, _DEFLATE)
        if dataset.nbytes != blob.size or blob.offset:
            raise self.damage(f"dataset {blob.dataset} is not the size that the manifest gives")
        itemsize = dataset.dtype.itemsize
        for start in range(0, blob.size, CHUNK):
            size = min(CHUNK, blob.size - start)
            if compressed:
                yield np.frombuffer(self._inflate(dataset, start // itemsize), np.uint8, size)
            else:
                yield dataset[start // itemsize : (start + size) // itemsize].view(np.uint8)

    def _read_pack(self, name: str) -> bytes:
        if self._pack is None or self._pack[0] != name:
            dataset, compressed = self._open(name, _DEFLATE)
            if compressed or dataset.nbytes > _PACK_SIZE:
                raise self._decline("an oversized or compressed pack")
            self._pack = (name, dataset[()].tobytes())
        return self._pack[1]

    def _inflate(self, dataset: Any, start: int) -> bytes:
        # HDF5's own filter would inflate a chunk to any size.
        if dataset.id.get_chunk_info_by_coord((start,)).size > 2 * CHUNK:
            raise self._decline("oversized chunks")
        mask, stored = dataset.id.read_direct_chunk((start,))
        if mask & _STORED_RAW:
            return bytes(stored)
        inflater = zlib.decompressobj()
        data = inflater.decompress(stored, CHUNK + 1)
        if len(data) > CHUNK:
            raise self._decline("oversized chunks")
        if not inflater.eof:
            raise self.damage("a compressed chunk is cut short")
        return data
