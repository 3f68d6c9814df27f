"""The facts in which two runs differ."""

from __future__ import annotations

from dataclasses import dataclass

from xenvdiff.artifact.model import UNKNOWN, FactValue, Run


@dataclass(frozen=True)
class FactDifference:
    key: str
    a: FactValue
    b: FactValue


def fact(run: Run, key: str) -> FactValue:
    """The value at the end of the run, with any other that held during it."""
    value = run.facts.get(key, UNKNOWN)
    if key in run.held:
        return f"{' then '.join(sorted(map(str, run.held[key])))} during the run, then {value}"
    return value


def fact_differences(a: Run, b: Run) -> list[FactDifference]:
    """An unknown fact is no difference. A variable given to one side only is one."""
    found = []
    for key in {**a.facts, **b.facts}:
        values = [fact(run, key) for run in (a, b)]
        if key.startswith("given."):
            values = ["not given" if value == UNKNOWN else value for value in values]
        if UNKNOWN not in values and values[0] != values[1]:
            found.append(FactDifference(key, *values))
    return found
