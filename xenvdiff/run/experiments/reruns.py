"""Runs that are measured against a capture: without its trace, repeated, in float64, jittered."""

import math
from dataclasses import replace
from pathlib import Path

from xenvdiff.artifact.model import REFERENCE, Repeats, Spread, TensorRecord
from xenvdiff.artifact.reader import Capture
from xenvdiff.artifact.writer import CaptureWriter
from xenvdiff.diff.comparison import Comparison, NothingCompared
from xenvdiff.diff.row import Row
from xenvdiff.errors import TargetFailedError, XenvdiffError
from xenvdiff.run.experiments.experiment import Experiment, compare_files
from xenvdiff.run.job import Job
from xenvdiff.run.outcome import finish_partial
from xenvdiff.vocabulary.facts import Topic


class Reruns:
    def __init__(
        self, job: Job, writer: CaptureWriter, kept: Capture, experiment: Experiment, quiet: bool
    ) -> None:
        self._writer, self._kept, self._experiment, self._quiet = writer, kept, experiment, quiet
        self._untraced = replace(job, trace=False, audit=False)
        self._repeated = replace(job, audit=False)
        # From the first run's inputs, in case these come from a clock or an unseeded generator.
        self._pinned = replace(
            self._untraced, inputs_from=job.inputs_from or kept.path, must_pin=False
        )
        self._unseeded = kept.manifest.run.is_unseeded

    def _run(self, job: Job, what: str, summary: bool = False) -> Path:
        """A repeat is a plain run. Any other must leave the user's files as they are."""
        restores = job.restores_files or job is not self._repeated
        job = replace(job, restores_files=restores, changes_to=None)
        return self._experiment.run(job, what, self._quiet, summary)

    def _compare(self, job: Job, what: str, summary: bool) -> Comparison | None:
        """None if the runs hold only constants."""
        try:
            path = self._run(job, what, summary)
            comparison = compare_files(self._kept.path, path)
            path.unlink()
        except NothingCompared:
            return None
        except XenvdiffError as error:
            kept = finish_partial(self._writer, f"{what} did not finish")
            raise TargetFailedError(f"in {what}, {str(error).rstrip('.')}. {kept}") from None
        return comparison

    def _give_up(self, what: str, why: str) -> None:
        self._writer.note(f"there is no {what}: {why}", Topic(what))

    def check_trace(self) -> None:
        changed = _changed(self._compare(self._untraced, "the run without tracing", True))
        names = ", ".join(row.name for row in changed[:3]) + (", ..." if changed[3:] else "")
        if changed and not self._kept.manifest.run.pins and self._unseeded:
            why = "the run is unseeded; add --seed"
            self._writer.note(f"whether tracing changed the result is unknown: {why}")
        elif changed:
            self._writer.note(f"tracing changed the result, or it varies by itself: see {names}")

    def add_repeats(self, count: int) -> None:
        self._writer.repeats = self._spread([self._repeated] * (count - 1), "repeat")
        self._writer.repeats.runs += 1

    def _spread(self, jobs: list[Job], what: str) -> Repeats:
        repeats = Repeats(runs=len(jobs))
        for number, job in enumerate(jobs, 1):
            found = self._compare(job, f"{what} {number} of {len(jobs)}", self._writer.summary)
            for row in _changed(found):
                spread = repeats.varying.setdefault(row.name, Spread(rel_l2=0.0, runs_differing=0))
                spread.rel_l2 = max(spread.rel_l2, row.error if row.measurement else math.inf)
                spread.runs_differing += 1
            errors = found.trails.errors() if job.jitter_seed and found and found.trails else {}
            for name, heights in errors.items():
                repeats.trail[name] = _highest_so_far([*repeats.trail.get(name, ()), *heights])
        return repeats

    def _is_steady(self, what: str, needs_control: bool) -> bool:
        """True if a second plain run agrees with the first. Otherwise it notes why not."""
        if "torch.version" not in self._kept.manifest.run.facts:
            self._give_up(what, "it works on torch operators, and the target has none")
            return False
        if not needs_control:
            return True
        changed = _changed(self._compare(self._pinned, f"the control run for the {what}", True))
        varying = next((row for row in changed if row.status != "rounding"), None)
        if varying is not None:
            self._give_up(what, f"{varying.name} varies from run to run; try --seed")
        return varying is None

    def add_jitter(self, draws: int) -> None:
        if self._is_steady("jitter", needs_control=True):
            jobs = [replace(self._pinned, jitter_seed=seed) for seed in range(1, draws + 1)]
            self._writer.jitter = self._spread(jobs, "jitter")

    def add_reference(self) -> None:
        if any(device.startswith("mps") for device in self._kept.manifest.run.usage.devices):
            self._give_up("reference", "MPS has no float64; take it on the CPU")
            return
        if not self._is_steady("reference", needs_control=self._unseeded):
            return
        try:
            wide = self._run_wide()
        except XenvdiffError as error:
            reason = error.what if isinstance(error, TargetFailedError) else "could not be recorded"
            self._give_up("reference", f"in float64 the target {reason}")
            return
        if wide is None:
            self._give_up("reference", "in float64 the target draws other random numbers")
            return
        with wide:
            if wide.manifest.run.lost_shared_memory:
                self._give_up(
                    "reference", "the target writes to memory that torch shares with numpy"
                )
                return
            records = [r for r in wide.manifest.tensors if self._was_widened(r)]
            self._writer.copy_group(REFERENCE, wide, records)
            self._writer.describe(backward_errors=wide.manifest.run.backward_errors)
        if not records:
            self._give_up("reference", "no result comes from torch in a narrower type")

    def _run_wide(self) -> Capture | None:
        """The run in float64, or None if its generators end in other states than the first's."""

        def states(capture: Capture) -> list[str]:
            streams = capture.manifest.run.random.values()
            return [stream.state for stream in streams if not stream.unseeded]

        for narrow_draws in (False, True):
            job = replace(self._pinned, widen="float64", narrow_draws=narrow_draws)
            wide = Capture(self._run(job, "the run in float64"))
            if states(wide) == states(self._kept):
                return wide
            wide.close()
        return None

    def _was_widened(self, wide: TensorRecord) -> bool:
        own = self._kept.records.get(wide.name)
        if own is None or own.shape != wide.shape or "int" in own.dtype or own.dtype == "bool":
            return False
        # The gradient of a float32 leaf from a file stays float32, but was computed in float64.
        was_narrow = own.dtype not in ("float64", "complex128")
        is_wide = wide.dtype in ("float64", "complex128") or wide.role == "gradient"
        return is_wide and (was_narrow or own.digest != wide.digest)


def _changed(comparison: Comparison | None) -> list[Row]:
    rows = comparison.rows if comparison else []
    return [row for row in rows if row.a is not None and row.status != "identical"]


def _highest_so_far(errors: list[tuple[int, float]]) -> list[tuple[int, float]]:
    kept: list[tuple[int, float]] = []
    for step, error in sorted(errors, key=lambda entry: (entry[0], -entry[1])):
        kept += [(step, error)] * (not kept or error > kept[-1][1])
    return kept
