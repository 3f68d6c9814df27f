"""How two jobs differ, in parts that can be carried from one to the other."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from xenvdiff.run.job import Job
from xenvdiff.vocabulary.settings import SETTINGS

_TABLES = {"env": "--env", "settings": "--set", "releases": "--with"}
_MACHINE = ("host", "host_dir", "target", "python", "releases", "unset")
_SINGLE = {
    "python": "--python",
    "device": "--device",
    "seed": "--seed",
    "arguments": "arguments",
    "widen": "--float32",
    "inputs_from": "--inputs-from",
    "steps": "--steps",
    "target": "--cells",
    "selection": "choice of tensors",
}
_CAUSES = {"releases": "library-version", "seed": "random-state", "widen": "dtype"}
_KNOWN = {name: s for s in SETTINGS.values() for name in (s.name, s.alias) if name}


@dataclass(frozen=True)
class Difference:
    """The options that stand for one cause. Without a cause, only a run shows what they do."""

    cause: str
    parts: tuple[tuple[str, str], ...]  # fields of a job, each with a key if it is a table
    words: tuple[str, ...]  # they hold no value that may be private

    def touches(self, *fields: str) -> bool:
        return any(field in fields for field, _ in self.parts)

    @property
    def is_only_recorded(self) -> bool:
        return not self.cause and all(key in _KNOWN for _, key in self.parts)


def differences(a: Job, b: Job) -> list[Difference]:
    groups: dict[tuple[str, str], list[Difference]] = {}
    for each in _single_differences(a, b):
        is_shared = each.cause or each.is_only_recorded
        alone = each.words[0] if each.touches("releases") or not is_shared else ""
        groups.setdefault((each.cause, alone), []).append(each)
    return [
        Difference(cause, *(sum((getattr(d, f) for d in group), ()) for f in ("parts", "words")))
        for (cause, _), group in groups.items()
    ]


def _single_differences(a: Job, b: Job) -> Iterator[Difference]:
    moves = (a.host, a.host_dir) != (b.host, b.host_dir)
    if moves:
        yield Difference("", tuple((field, "") for field in _MACHINE), ("--host",))
    for field, flag in {**_TABLES, **_SINGLE}.items():
        ours, theirs = getattr(a, field), getattr(b, field)
        if ours == theirs or (moves and field in _MACHINE):
            continue
        if field not in _TABLES:
            yield Difference(_CAUSES.get(field, ""), ((field, ""),), (flag,))
            continue
        for key in (key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)):
            cause = _CAUSES.get(field) or _cause_of(key)
            value = theirs.get(key, ours.get(key))
            is_public = field != "env" or (key in _KNOWN and _KNOWN[key].allows(value))
            shown = ("==" if field == "releases" else "=") + value if is_public else ""
            yield Difference(cause, ((field, key),), (f"{flag} {key}{shown}",))


def _cause_of(name: str) -> str:
    if name not in _KNOWN:
        return ""
    return _KNOWN[name].cause or "thread-count" * name.endswith("_THREADS")


def carried_over(a: Job, b: Job, chosen: Iterable[Difference]) -> Job:
    """A's job, with these of B's options."""
    fields: dict[str, Any] = {}
    for field, key in (part for difference in chosen for part in difference.parts):
        theirs = getattr(b, field)
        if key:
            kept = {k: v for k, v in fields.get(field, getattr(a, field)).items() if k != key}
            theirs = {**kept, key: theirs[key]} if key in theirs else kept
        fields[field] = theirs
    return replace(a, **fields)
