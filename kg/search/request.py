"""A search as the user states it, before any class is looked up."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from scenedata.errors import UserError
from scenedata.options import listed, option

_FORM = "Write CLASS, or CLASS:within=METRES,min=COUNT with either or both."
_MAX_COUNT = 10**9


@dataclass(frozen=True)
class ClassCondition:
    """``CLASS[:within=M,min=N]``: at least ``at_least`` of a class, each within ``within_m`` if given."""

    name: str
    within_m: float | None = None
    at_least: int = 1

    @classmethod
    def parse(cls, text: str, keyword: str) -> "ClassCondition":
        """Read one value of the option ``keyword``. The class may itself hold colons, as ``dso:Car`` does."""
        name, *limits = re.split(r"[:,]\s*(?=\w+\s*=|[\d.]+m?$)", text.strip())
        given: dict[str, float] = {}
        for key, _, value in (limit.partition("=") for limit in limits):
            key = key.strip().lower()
            if key not in ("within", "min") or key in given:
                raise UserError(f"{option(keyword)} {text!r} is not understood. {_FORM}")
            try:
                given[key] = float(value.strip().removesuffix("m")) if key == "within" else int(value)
            except ValueError:
                given[key] = math.nan
        if not 0 <= given.get("within", 0) < math.inf:
            raise UserError(f"{option(keyword)} {text!r}: within must be a distance in metres, from 0.")
        if not 1 <= given.get("min", 1) <= _MAX_COUNT:
            raise UserError(
                f"{option(keyword)} {text!r}: min must be a whole number from 1 to {_MAX_COUNT:,}."
            )
        return cls(name.strip(), given.get("within"), int(given.get("min", 1)))

    @property
    def is_measured(self) -> bool:
        """Whether more is asked than that the class is there."""
        return self.within_m is not None or self.at_least > 1


@dataclass(kw_only=True)
class Search:
    """The conditions that a frame must all meet, where to look, and how to list the hits.

    The fields are the keywords of ``SceneKG.find``, which describes them. One text may stand for a list.
    """

    with_: Sequence[str] = ()
    without: Sequence[str] = ()
    near: Sequence[str] = ()
    missed: Sequence[str] = ()
    where: Mapping[str, Any] | Sequence[str] = ()
    night: bool | None = None
    street: str | None = None
    with_predicted: float | None = None
    datasets: Sequence[str] = ()
    sequences: Sequence[str] = ()
    clips: bool = False
    per_sequence: int | None = None
    limit: int | None = None
    positions: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.where, Mapping):
            self.where = [f"{key}={value}" for key, value in self.where.items()]
        for field in fields(self):
            if field.default == ():
                setattr(self, field.name, listed(getattr(self, field.name)))
        if (least := self.with_predicted) is not None and not 0 <= least <= 1:
            raise UserError(f"{option('with_predicted')} takes a probability from 0 to 1, not {least}.")
        for name, number in {"limit": self.limit, "per_sequence": self.per_sequence}.items():
            if number is not None and number < 1:
                raise UserError(f"{option(name)} must be at least 1, not {number}.")
