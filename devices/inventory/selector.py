"""Selectors, such as `orin,pi` or `room=b2,!bb1`: how they are read, and which devices they choose.

Nothing here touches the database or a device, so requests, keys' scopes and the command line all share it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, TypeVar

from transfer.base.errors import Invalid, NotFound
from transfer.base.hints import either

ALL = "all"
_NOT = "!"
_HINT = either(cli="`haul devices list`", tool="get_devices") + " shows the devices and their labels."


class Selectable(Protocol):
    """What a selector looks at in a device."""

    @property
    def name(self) -> str: ...

    def label(self, key: str) -> str | None: ...


D = TypeVar("D", bound=Selectable)


@dataclass(frozen=True)
class Term:
    """One of the parts between commas: a name, or with `key` a label. After a `!`, it leaves devices out."""

    value: str
    key: str | None = None
    leaves_out: bool = False

    @classmethod
    def parse(cls, text: str) -> "Term":
        key, is_label, value = text.removeprefix(_NOT).partition("=")
        term = cls(value.strip(), key.strip()) if is_label else cls(key.strip())
        return replace(term, leaves_out=text.startswith(_NOT))

    def __str__(self) -> str:
        return _NOT * self.leaves_out + (self.value if self.key is None else f"{self.key}={self.value}")

    @property
    def is_name(self) -> bool:
        return self.key is None and (self.value != ALL or self.leaves_out)

    @property
    def adds(self) -> bool:
        return self.key is None and not self.leaves_out

    def describes(self, device: Selectable) -> bool:
        return self.value == (device.name if self.key is None else device.label(self.key))


@dataclass(frozen=True)
class Selection:
    """A parsed selector. Names add devices, each label narrows them, and each `!` term leaves some out."""

    terms: tuple[Term, ...]

    @classmethod
    def parse(cls, selector: str) -> "Selection":
        terms = tuple(Term.parse(text.strip()) for text in selector.split(",") if text.strip())
        if not terms:
            hint = "Give a name, a,b,c, all, or a label such as arch=aarch64."
            raise Invalid("invalid_selector", "no device is named", hint)
        return cls(terms)

    def __str__(self) -> str:
        return ",".join(map(str, self.terms))

    def resolved(self, name_of: Callable[[Term], str]) -> "Selection":
        """With each device by its present name, though it was given by id. `name_of` raises if there is none."""
        return Selection(tuple(replace(term, value=name_of(term)) if term.is_name else term for term in self.terms))

    @cached_property
    def _places(self) -> dict[str, int]:
        """The names that add devices, each with its place in the order given."""
        names = dict.fromkeys(term.value for term in self.terms if term.adds) or [ALL]
        return {name: place for place, name in enumerate(names)}

    @cached_property
    def _conditions(self) -> list[Term]:
        return [term for term in self.terms if not term.adds]

    def includes(self, device: Selectable) -> bool:
        is_added = ALL in self._places or device.name in self._places
        return is_added and all(term.describes(device) != term.leaves_out for term in self._conditions)

    def among(self, devices: Sequence[D]) -> list[D]:
        """In the order in which they are named."""
        return sorted(filter(self.includes, devices), key=lambda device: self._places.get(device.name, len(self.terms)))

    def require_known_labels(self, devices: Sequence[Selectable]) -> None:
        """A mistyped `!k=v` would leave nothing out, and so reach the very devices that it was to spare."""
        for term in self.terms:
            if term.leaves_out and not term.is_name and not any(map(term.describes, devices)):
                raise no_match(str(replace(term, leaves_out=False)))


def no_match(selector: str) -> NotFound:
    return NotFound("no_such_device", f"no device matches {selector[:200]!r}", _HINT)


def is_fleet(selector: str) -> bool:
    """Whether it is anything but the name or id of one device."""
    term = Term.parse(selector.strip())
    return "," in selector or term.leaves_out or not term.is_name
