"""Loads and runs a function, script or notebook as Python or Jupyter would."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import threading
import types
from typing import Any, Iterator

from ...vocabulary.facts import UNKNOWN, Topic
from .. import source
from ..backends.torch.steps import StepLimitReached
from ..ownership import set_target
from ..process.problem import RecordingProblem
from ..session import Session
from .notebook import Notebook


def run_function(session: Session, job: dict[str, Any]) -> None:
    module = _import_file(job["path"]) if job["path"] else _import_module(job["module"])
    try:
        function: Any = functools.reduce(getattr, job["function"].split("."), module)
    except AttributeError:
        own = [
            name
            for name, value in vars(module).items()
            if isinstance(value, types.FunctionType) and value.__module__ == module.__name__
        ]
        raise RecordingProblem(
            f"there is no function named {job['function']}. "
            f"Functions there: {', '.join(own[:12]) or 'none'}."
        ) from None
    if not callable(function):
        raise RecordingProblem(f"{job['function']} is not a function. Name one that is.")
    try:
        session.call(function, (), {}, job["device"])
    finally:
        path = getattr(module, "__file__", None)
        _tell_code(session, source.digest_file(path) if path else None, path)


def run_script(session: Session, job: dict[str, Any]) -> None:
    sys.path.insert(0, os.path.dirname(os.path.realpath(job["path"])))
    _run_as_main(session, job["path"], {})


def run_module(session: Session, job: dict[str, Any]) -> None:
    """As `python -m` does."""
    sys.path.insert(0, os.getcwd())
    name = job["module"]
    with _naming_a_missing_module(name):
        spec = importlib.util.find_spec(name)
        if spec is not None and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(name + ".__main__")
    if spec is None or not str(spec.origin).endswith(".py"):
        raise RecordingProblem(
            f"there is no module {name} to run in this folder or environment. "
            "A package needs a __main__.py."
        )
    sys.argv[0] = str(spec.origin)
    names = {"__spec__": spec, "__package__": spec.parent, "__loader__": spec.loader}
    _run_as_main(session, str(spec.origin), names)


def _run_as_main(session: Session, path: str, names: dict[str, Any]) -> None:
    namespace = _new_main(__file__=path, __builtins__=builtins, **names)
    with open(path, "rb") as file:
        tree = ast.parse(file.read(), path)
    calls = session.watch_top_level(namespace, is_notebook=False)
    code = compile(calls.wrap_calls(tree), path, "exec", dont_inherit=True)
    session.trail.sources.set_main(path)
    session.trail.sources.of(path)
    session.trail.start()
    completed = False
    try:
        with _ending_as_python_does():
            exec(code, namespace)
        completed = True
    finally:
        session.see_code([code], namespace)
        _tell_code(session, source.digest_file(path), path)
        session.record_namespace(namespace, may_derive=completed)


@contextlib.contextmanager
def _ending_as_python_does() -> Iterator[None]:
    """exit(0) is a good end, and the threads that are no daemons are waited for."""
    try:
        yield
    except StepLimitReached:
        return
    except SystemExit as request:
        if request.code not in (None, 0):
            raise
    if any(not thread.daemon for thread in threading.enumerate()[1:]):
        threading._shutdown()  # type: ignore[attr-defined]


def run_notebook(session: Session, job: dict[str, Any]) -> None:
    os.chdir(os.path.dirname(job["path"]))
    sys.path.insert(0, os.getcwd())
    namespace = _new_main()
    set_target(job["path"])
    notebook = Notebook(os.path.basename(job["path"]), namespace, session)
    session.trail.start()
    completed = False
    try:
        with contextlib.suppress(StepLimitReached):
            for number, text in job["cells"]:
                notebook.run_cell(number, text)
        completed = True
    finally:
        session.see_code(notebook.code, namespace)
        digests = [source.digest_text(text) for _, text in job["cells"] if text.strip()]
        _tell_code(session, source.digest_text("\n".join(digests)), None)
        topics = {note: Topic.HARMLESS for note, harmless in notebook.notes.items() if harmless}
        session.tell(notes=list(notebook.notes), topics=topics)
        session.record_namespace(namespace, may_derive=completed)


def _tell_code(session: Session, digest: str | None, path: str | None) -> None:
    imported = source.digest_imported_modules(path)
    session.tell(facts={"code.file": digest or UNKNOWN, "code.imported": imported})


def _new_main(**names: Any) -> dict[str, Any]:
    """A real `__main__`, so that pickle and multiprocessing find the target's classes."""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(names)
    return vars(module)


def _import_file(path: str) -> types.ModuleType:
    folder, filename = os.path.split(path)
    name = os.path.splitext(filename)[0]
    sys.path[:0] = [os.path.dirname(os.path.realpath(path)), os.getcwd()]
    set_target(path)
    package = ""
    while os.path.exists(os.path.join(folder, "__init__.py")):
        folder, part = os.path.split(folder)
        package = f"{part}.{package}"
    if package and all(part.isidentifier() for part in (package + name).split(".")):
        sys.path.append(folder)  # so that its relative imports work
        name = package + name
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    # Not the loader's cached bytecode, which can outlive an edit made within the same second.
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(module))
    return module


def _import_module(name: str) -> types.ModuleType:
    sys.path.insert(0, os.getcwd())
    with _naming_a_missing_module(name):
        return importlib.import_module(name)


@contextlib.contextmanager
def _naming_a_missing_module(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(error.name + "."):
            raise RecordingProblem(
                f"there is no module named {error.name} in this folder or environment. "
                "For a file, write file.py:function."
            ) from None
        raise
