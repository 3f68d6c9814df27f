"""Finds which of the options in which two jobs differ make their difference, and which cause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from xenvdiff.diagnosis.cause import Level
from xenvdiff.diagnosis.causes.inputs import differs_before_arithmetic
from xenvdiff.diagnosis.causes.registry import CAUSES
from xenvdiff.diagnosis.evidence import Case
from xenvdiff.diagnosis.grade import Diagnosis, diagnose
from xenvdiff.diff.comparison import Comparison
from xenvdiff.run.experiments.differences import Difference
from xenvdiff.run.experiments.experiment import compare_files
from xenvdiff.run.experiments.search import Search
from xenvdiff.run.experiments.settings import Settings, applied
from xenvdiff.run.job import Job
from xenvdiff.text import first_few, settings_text
from xenvdiff.vocabulary.settings import SETTINGS

_SETTABLE = {setting.cause for setting in SETTINGS.values()}


@dataclass
class Evidence:
    """What experiments showed, by the ids of causes."""

    proofs: dict[str, str] = field(default_factory=dict)
    in_vain: set[str] = field(default_factory=set)


def by_suspicion(found: Sequence[Difference], diagnosis: Diagnosis) -> list[Difference]:
    suspected = [finding.cause.id for finding in diagnosis.findings]
    covered = {difference.cause for difference in found}
    # An option that stands for no cause may be behind any cause that has no option.
    others = (place for place, cause in enumerate(suspected) if cause not in covered)
    unknown = -1 if diagnosis.unexplained else next(others, len(suspected))

    def place(difference: Difference) -> int:
        if difference.cause or difference.is_only_recorded:
            return [*suspected, "", difference.cause].index(difference.cause)
        return unknown

    return sorted(found, key=lambda d: (d.is_only_recorded, place(d)))


def fewest(
    ranked: Sequence[Difference], reproduces: Callable[[Sequence[Difference]], bool]
) -> list[Difference] | None:
    """None if not even all of them do."""
    count = 1
    while not reproduces(ranked[:count]):
        if count >= len(ranked):
            return None
        count *= 2
    needed = list(ranked[:count])
    for difference in reversed(needed):
        rest = [other for other in needed if other is not difference]
        needed = rest if rest and reproduces(rest) else needed
    return needed


def name_cause(
    difference: Difference,
    without: tuple[Job, Path],
    within: tuple[Job, Path],
    run: Callable[[Job, str], Path],
) -> Evidence:
    """From two runs that differ in this alone."""
    comparison = compare_files(without[1], within[1])
    shown, evidence = (
        f"a change of {first_few(difference.words)} makes the difference in a rerun",
        Evidence(),
    )
    if not (difference.cause or difference.touches("device")) and _may_be_a_setting(comparison):
        evidence = _imitate(without, within[1], run)
        # A CPU can be held back to older instructions, but cannot be given newer ones.
        if not evidence.proofs and difference.touches("host"):
            evidence = _imitate(within, without[1], run)
        if evidence.proofs:
            return evidence
    diagnosis = diagnose(comparison, evidence.in_vain)
    first = next((f.cause for f in diagnosis.believed if f.cause.level is not Level.BESIDE), None)
    # Another machine or device changes too much at once to confirm what was seen to act.
    is_narrow = not difference.touches("host", "device")
    if first and is_narrow and not (difference.cause and first.last_bits):
        evidence.proofs[first.id] = f"{shown}, and brings this with it"
    own = "device" if difference.touches("device") else difference.cause
    if not (first or own) and is_narrow and comparison.values_differ:
        own = _what_it_changed(difference, comparison, diagnosis)
    if own:
        evidence.proofs[own] = shown
    return evidence


def _what_it_changed(difference: Difference, comparison: Comparison, diagnosis: Diagnosis) -> str:
    """The cause that an option stands for, by what came out otherwise before any computation."""
    present = {finding.cause.id for finding in diagnosis.findings}
    if difference.touches("python"):
        is_library = "library-version" in present and "python-version" not in present
        return "library-version" * is_library
    if differs_before_arithmetic(Case(comparison)):
        return "inputs"
    reads_it = bool(comparison.trails and comparison.trails.reads_other_variables)
    return "hyperparameter" * (reads_it or difference.touches("arguments"))


def _may_be_a_setting(comparison: Comparison) -> bool:
    believed = [f.cause for f in diagnose(comparison).believed if f.cause.level is not Level.BESIDE]
    return not believed or believed[0].id in _SETTABLE


def _imitate(here: tuple[Job, Path], goal: Path, run: Callable[[Job, str], Path]) -> Evidence:
    def run_under(settings: Settings) -> Path:
        return run(applied(here[0], settings), f"one side with {settings_text(settings)}")

    search = Search(goal, here[1], run_under)
    search.find()
    search.cut_down()
    if not search.best.matched:
        return Evidence(in_vain=search.tried_in_vain())
    shown = f"one side gives the other's bits with {settings_text(search.best.settings)}"
    return Evidence({c.cause: shown for c in search.best.choice if c.cause in CAUSES})
