"""What a figure's name says about it, and how much a figure varied within its run."""

import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Literal

from daemon.benchmarks.results import Sample

Better = Literal["lower", "higher"]
SAMPLES_FOR_SPREAD = 1000
_SPREAD = "_stddev"
_FEWEST_SAMPLES = 3
_QUARTILES_APART = 1.349  # in standard deviations, for a normal distribution
_RATE = re.compile(r"(^|_)(per_(s|sec|second|minute)|fps|tps|qps|ips|[kmg]bps|throughput)($|_)", re.I)
_TIME = re.compile(r"(^|_)(ms|us|ns|s|sec|seconds|latency|time|duration)($|_)", re.I)


def better_way(figure: str) -> Better | None:
    """None if the name does not tell, as with `score`."""
    return "higher" if _RATE.search(figure) else "lower" if _TIME.search(figure) or figure.endswith("_bytes") else None


def _is_speed(figure: str) -> bool:
    return bool(_RATE.search(figure) or _TIME.search(figure))


def headline(summary: Mapping[str, float]) -> str | None:
    """The first time or rate, or else the first figure."""
    names = [name for name in summary if not name.endswith(_SPREAD)]
    return next(filter(_is_speed, names), next(iter(names), None))


def chief_figures(summary: Mapping[str, float]) -> list[str]:
    """The headline, and each figure whose spread the type reports."""
    return [name for name in summary if name == headline(summary) or name + _SPREAD in summary]


def spread_of(figure: str, summary: Mapping[str, float], samples: Sequence[Sample]) -> float | None:
    """The standard deviation that the type reports, or else one that the samples' latencies give.

    That goes by their quartiles, so that one stalled call does not hide a real change.
    """
    if figure + _SPREAD in summary:
        return abs(summary[figure + _SPREAD])
    follows_samples = figure.startswith(("latency", "throughput")) or figure == headline(summary)
    if not (samples and follows_samples and _is_speed(figure)):
        return None
    phases = [getattr(sample, "phase", None) for sample in samples]
    latencies = [
        sample.latency_ms
        for sample, phase in zip(samples, phases, strict=True)
        if sample.status == "ok" and sample.latency_ms and phase == phases[0]
    ]
    if len(latencies) < _FEWEST_SAMPLES:
        return None
    low, middle, high = statistics.quantiles(latencies, method="inclusive")
    return abs(summary[figure]) * min((high - low) / _QUARTILES_APART / middle, 1)
