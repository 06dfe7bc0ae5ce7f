"""Setting each device's figures in later groups against its own in the first, and the verdict for CI."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from daemon.benchmarks.definition import Value
from daemon.benchmarks.figures import Better, better_way, spread_of
from daemon.benchmarks.results import Sample
from daemon.jobs.job import SUCCEEDED, JobState

Finding = Literal["baseline", "better", "worse", "differs", "same", "no_baseline", "no_figure"]
_SMALLEST = 1e-100  # against less, a change in percent is no number
_MAX_PERCENT = 1e9


class ComparedRun(BaseModel):
    """One group's job on one device."""

    group: str
    job: str
    device: str
    state: JobState
    created_at: str
    model: str
    model_sha256: str
    engine: str | None
    parameters: dict[str, Value]
    warnings: list[str]


class ComparedFigure(BaseModel):
    """One figure of one run, set against that of the same device in the first group."""

    name: str
    value: float | None
    spread: float | None = Field(description="About one standard deviation within the run; null if not known.")
    change_percent: float | None = None
    slower_percent: float | None = Field(default=None, description="The change, counted so that more is worse.")
    verdict: Finding = Field(description="`same` if the change is within the larger of the two runs' spreads.")


class ComparisonRow(ComparedRun):
    """A run with its figures."""

    figures: list[ComparedFigure]


class SpeedCheck(BaseModel):
    """Whether no later group is slower than allowed. It fails, too, where that cannot be told."""

    passed: bool
    failures: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class RunData:
    """A run, with what its figures are worked out from."""

    run: ComparedRun
    device_id: str
    summary: Mapping[str, float]
    samples: Sequence[Sample]

    def figure(self, name: str) -> ComparedFigure:
        """As a baseline's."""
        if self.run.state != SUCCEEDED or name not in self.summary:
            return ComparedFigure(name=name, value=None, spread=None, verdict="no_figure")
        spread = spread_of(name, self.summary, self.samples)
        return ComparedFigure(name=name, value=self.summary[name], spread=spread, verdict="baseline")


def _against(figure: ComparedFigure, base: ComparedFigure | None, better: Better | None) -> ComparedFigure:
    if figure.value is None:
        return figure
    if not base or base.value is None or abs(base.value) < _SMALLEST:
        return figure.model_copy(update={"verdict": "no_baseline"})
    change = max(-_MAX_PERCENT, min(round((figure.value - base.value) / abs(base.value) * 100, 6), _MAX_PERCENT))
    slower = better and (change if better == "lower" else 0 - change)
    verdict: Finding = "differs" if slower is None else "worse" if slower > 0 else "better"
    if abs(figure.value - base.value) <= max(figure.spread or 0, base.spread or 0):
        verdict = "same"
    return figure.model_copy(update={"change_percent": change, "slower_percent": slower, "verdict": verdict})


class GroupComparison:
    """Some groups' runs, by group id. The first group is the baseline. `better` is for names that do not tell."""

    def __init__(self, groups: Mapping[str, Sequence[RunData]], figures: Sequence[str], better: Better | None) -> None:
        self._groups = groups
        self._first, *self._later = groups
        self._ways = {name: better_way(name) or better for name in figures}
        self.rows = [self._row(data) for runs in groups.values() for data in runs]

    def _baseline_of(self, data: RunData) -> RunData | None:
        """A device may have been renamed since, or removed and added again."""
        first = self._groups[self._first]
        by_name = (one for one in first if one.run.device == data.run.device)
        return next((one for one in first if one.device_id == data.device_id), next(by_name, None))

    def _row(self, data: RunData) -> ComparisonRow:
        figures, base = list(map(data.figure, self._ways)), self._baseline_of(data)
        if data.run.group != self._first:
            figures = [_against(one, base.figure(one.name) if base else None, self._ways[one.name]) for one in figures]
        return ComparisonRow(**dict(data.run), figures=figures)

    def _gaps(self, group: str) -> list[str]:
        """What the baseline has, and a later group gives no means to judge."""
        met = {base.run.job for base in map(self._baseline_of, self._groups[group]) if base}
        gaps = [
            f"{base.run.device} is in the baseline, and not in group {group}"
            for base in self._groups[self._first]
            if base.run.job not in met and base.run.state == SUCCEEDED
        ]
        if not any(one.change_percent is not None for row in self.rows if row.group == group for one in row.figures):
            gaps.append(f"group {group} has no figure to compare with the baseline")
        return gaps

    def check(self, limit: float) -> SpeedCheck:
        failures = [] if self._later else ["there is one group, and so nothing to compare"]
        failures += [f"it is not known whether more {name} is better" for name, way in self._ways.items() if not way]
        failures += [gap for group in self._later for gap in self._gaps(group)]
        warnings = []
        for row in self.rows:
            subject = f"{row.device} in group {row.group}"
            if row.group == self._first:
                continue
            if row.state != SUCCEEDED:
                failures.append(f"{subject} has no figures: its job's state is {row.state}")
                continue
            for figure in row.figures:
                if figure.verdict == "no_figure":
                    failures.append(f"{subject} does not report {figure.name}")
                elif figure.verdict == "no_baseline":
                    warnings.append(f"{subject} has no baseline for {figure.name}")
                elif (slower := figure.slower_percent or 0) > limit:
                    words = f"{subject}: {figure.name} is {slower:.1f}% worse"
                    if figure.verdict == "same":
                        warnings.append(f"{words}, but that is within the spread of its runs")
                    else:
                        failures.append(f"{words}, and {limit:g}% is allowed")
        return SpeedCheck(passed=not failures, failures=failures, warnings=warnings)
