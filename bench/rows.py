"""One measured comparison, as a row of a Markdown table."""

from dataclasses import dataclass
from typing import Literal

HEADER = "| Work | haul | Compared with | Ratio | Target | |\n|---|---|---|---|---|---|"
Unit = Literal["s", "B", "B/s", "threads"]


def _figure(value: float, unit: Unit) -> str:
    if unit == "s":
        return f"{value:.2f} s" if value >= 0.5 else f"{value * 1000:.3g} ms"
    if unit == "threads":
        return f"{value:.0f} threads"
    scale, prefix = next(((s, p) for s, p in ((1e9, "G"), (1e6, "M"), (1e3, "K")) if value >= s), (1, ""))
    return f"{value / scale:.3g} {prefix}{unit}"


@dataclass(frozen=True)
class Row:
    """What haul took for one piece of work, beside what it is compared with."""

    work: str
    haul: float
    peer_name: str
    peer: float
    unit: Unit = "s"
    at_most: float | None = None  # the target for the ratio
    at_least: float | None = None

    def __str__(self) -> str:
        ratio = self.haul / self.peer
        target = f"≤ {self.at_most:g}" if self.at_most else f"≥ {self.at_least:g}" if self.at_least else ""
        met = (self.at_least or 0) <= ratio <= (self.at_most or ratio)
        verdict = "" if not target else "met" if met else "MISSED"
        figures = f"{_figure(self.haul, self.unit)} | {self.peer_name} {_figure(self.peer, self.unit)}"
        return f"| {self.work} | {figures} | {ratio:.2g} | {target} | {verdict} |".replace("| 1 |", "| 1.0 |")
