"""Lengths of time, as people type them."""

from __future__ import annotations

import re

_UNITS = {
    "s(?:ec(?:ond)?s?)?": 1,
    "m(?:in(?:ute)?s?)?": 60,
    "h(?:(?:ou)?rs?)?": 3600,
    "d(?:ays?)?": 86400,
    "w(?:eeks?)?": 604800,
}
_PART = re.compile(rf"(\d{{1,9}}(?:\.\d*)?|\.\d+) *(?:{'|'.join(f'({unit})' for unit in _UNITS)})(?![a-z]) *")


def seconds_from_text(value: object) -> object:
    """For a validator. `90m`, `1h30m` and `2 hours` are read. Text with no unit is refused, as it could mean any."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if not text or _PART.sub("", text):
        raise ValueError("give a length of time with its unit, such as 30m, 2h or 1d")
    sizes = list(_UNITS.values())
    return sum(float(part[1]) * sizes[(part.lastindex or 2) - 2] for part in _PART.finditer(text))
