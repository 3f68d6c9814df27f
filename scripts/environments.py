"""Builds the second environments that tests capture through `--python`, in .envs/.

Nothing of xenvdiff is installed in them. An old Python comes from PATH, pyenv or micromamba.
"""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1] / ".envs"
QUICK = {"py37-numpy": ("3.7", ["numpy"]), "py312-numpy": ("3.12", ["numpy>=2"])}
LONG = {
    "py37-torch": ("3.7", ["numpy", "torch==1.12.1"]),
    "py311-numpy1": ("3.11", ["numpy==1.26.4"]),
}


def interpreter(name: str) -> Path | None:
    """The environment's Python, if it has been built."""
    return ROOT / name / "bin" / "python" if (ROOT / name / "ready").exists() else None


def _find_python(version: str) -> str | None:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    candidates = [*pyenv.glob(f"{version}.*/bin/python"), shutil.which(f"python{version}")]
    for candidate in filter(None, candidates):
        check = [candidate, "-c", "import ctypes, ensurepip, ssl"]
        if subprocess.run(check, capture_output=True, check=False).returncode == 0:
            return str(candidate)
    return None


def build(name: str, version: str, packages: list[str]) -> None:
    folder, python = ROOT / name, _find_python(version)
    shutil.rmtree(folder, ignore_errors=True)
    if python:
        subprocess.run([python, "-m", "venv", folder], check=True)
    elif shutil.which("micromamba"):
        create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge"]
        subprocess.run([*create, f"python={version}", "pip"], check=True)
    else:
        print(f"No Python {version} and no micromamba: tests that need {name} will be skipped.")
        return
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *packages], check=True)
    (folder / "ready").touch()


def install_emulator() -> None:
    if platform.machine() != "x86_64" or shutil.which("qemu-x86_64"):
        return
    if shutil.which("apt-get") and os.geteuid() == 0:
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-qqy", "qemu-user"], check=True)
    else:
        print("No qemu-x86_64: install qemu-user, or the emulated CPU's tests will be skipped.")


if __name__ == "__main__":
    long = "long" in "".join(sys.argv[1:])
    for name, (version, packages) in {**QUICK, **(LONG if long else {})}.items():
        if interpreter(name) is None:
            build(name, version, packages)
    if long:
        install_emulator()
