"""Puts back the files that a run changed. It imports nothing of ours, so a launcher can load it."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from pathlib import Path
from typing import Iterator


@contextlib.contextmanager
def restoring_files(folder: Path, changes: Path | None = None) -> Iterator[None]:
    """A run keeps its journal in `folder`. Afterwards, every path in that is as it was.

    `changes` gets a journal of the files as the run left them, for `apply_journal`.
    """
    folder.mkdir()
    (folder / "journal").touch()
    try:
        yield
    finally:
        if changes is not None:
            _copy_as_they_are([path for path, _ in _entries(folder)], changes)
        apply_journal(folder)


def apply_journal(folder: Path) -> None:
    for path, copy in reversed(_entries(folder)):
        with contextlib.suppress(OSError):
            _replace(Path(path), Path(copy) if copy else None)


def _entries(folder: Path) -> list[tuple[str, str | None]]:
    return [json.loads(line) for line in (folder / "journal").read_text().splitlines()]


def _copy_as_they_are(paths: list[str], folder: Path) -> None:
    folder.mkdir()
    with (folder / "journal").open("w") as journal:
        for number, path in enumerate(paths):
            copy = folder / str(number) if os.path.lexists(path) else None
            if copy is not None:
                _replace(copy, Path(path))
            journal.write(json.dumps([path, copy and str(copy)]) + "\n")


def _replace(path: Path, copy: Path | None) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif path.is_symlink() or copy is None or copy.is_symlink() or copy.is_dir():
        with contextlib.suppress(FileNotFoundError):
            path.unlink()
    if copy is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        copy_with_links(str(copy), str(path))


def copy_with_links(path: str, copy: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.copytree(path, copy, symlinks=True)
    else:
        shutil.copy2(path, copy, follow_symlinks=False)
