"""Conditions on a frame's circumstances: the options ``night``, ``street`` and ``where``."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from pyoxigraph import Literal

from kg.search.conditions import Condition, ConditionBuilder, Requirement
from kg.search.patterns import (
    any_frame_of,
    column,
    exists,
    including,
    literal,
    scan,
    select,
    together,
    values,
)
from ontology.spellings import fold
from scenedata.errors import UserError, suggestion, unknown
from scenedata.names import DSO
from scenedata.options import key_values, option

_WEATHER_WORDS = {
    "Rain": ("rain", "rainy", "raining"),
    "Snow": ("snow", "snowy", "snowing"),
    "Fog": ("fog", "foggy"),
    "Overcast": ("overcast",),
    "ClearWeather": ("clear",),
}
_ADDRESS_KEYS = ("street", "district", "city", "province", "country", "postcode")
_LISTED_VALUES = 10


@dataclass(frozen=True)
class _ValueSource:
    """Where the graph keeps the values of a ``where`` key: on addresses, sequences or property nodes."""

    statement: str
    """Binds ``?value``, and a node that ``link`` joins to ``?frame``."""
    link: str

    def frames(self, test: str = "") -> str:
        """Each ``?frame`` with a ``?value`` that passes ``test``."""
        return together(scan(self.statement, test), self.link)


class ContextConditionBuilder(ConditionBuilder):
    """Builds the conditions on light, street and other keys that a search has."""

    def conditions(self) -> Iterator[Condition]:
        """One condition for each of these options that the search has."""
        if self.search.night is not None:
            yield _night(self.search.night)
        if self.search.street is not None:
            yield self._street(self.search.street)
        for key, value in key_values(self.search.where, "where"):
            yield self._where(key, value)

    def _street(self, name: str) -> Condition:
        """The street of just this name if there is one; else every street whose name holds it."""
        if not name.strip():
            raise UserError(f"{option('street')} needs a name.")
        address = _address("street")
        streets = self._values([address])
        folded, with_street = fold(name), any_frame_of([address.frames()])
        named = [street for street in streets if fold(street) == folded]
        named = named or [street for street in streets if folded in fold(street)]
        return Condition(
            description=f"the street {name!r}",
            outline=any_frame_of([address.frames(values("?value", map(Literal, named)))]),
            needs=(Requirement("without a street name (see `scenekg enrich`)", with_street),),
            hint=lambda: _alternatives(name, streets),
        )

    def weather(self, iri: str) -> Condition | None:
        """The condition for a class such as ``Rain``, which a column may state too; None for others."""
        words = _WEATHER_WORDS.get(iri.removeprefix(DSO))
        return self._where("weather", words[0]) if words else None

    def _where(self, typed_key: str, value: str) -> Condition:
        """The condition that a key has a value. Weather may also be stated as a class, such as ``Rain``."""
        key, sources = self._sources(typed_key)
        words = tuple(
            sorted({value.lower(), *(unicodedata.normalize(form, value.lower()) for form in ("NFC", "NFD"))})
        )
        as_event, silent = [], None
        weather = next((name for name, same in _WEATHER_WORDS.items() if value.lower() in same), None)
        if key == "weather" and weather:
            words = _WEATHER_WORDS[weather]
            as_event = [including(self.vocabulary.under(DSO + weather))]
            silent = self.searched(self.coverage.silent(self.vocabulary.markings(DSO + weather)))
        test = f"FILTER(LCASE(STR(?value)) IN ({', '.join(map(literal, words))}))"
        answering = any_frame_of([source.frames() for source in sources])
        lacking = f"without a value for {key!r}" + " (see `scenekg enrich`)" * (key in _ADDRESS_KEYS)
        return Condition(
            description=f"{key}={value}",
            outline=any_frame_of([*(source.frames(test) for source in sources), *as_event]),
            needs=(Requirement(lacking, answering, silent, unless_found=bool(as_event)),),
            hint=lambda: _alternatives(value, self._values(sources)),
        )

    def _sources(self, typed_key: str) -> tuple[str, list[_ValueSource]]:
        """A key as the store spells it, and where its values are."""
        key = "_".join(typed_key.casefold().replace("_", " ").split())
        sources = []
        if key in _ADDRESS_KEYS:
            sources.append(_address(key))
        if key == "place":
            sources.append(_ValueSource("?drive dso:place ?value", scan("?frame dso:isPartOf ?drive")))
        keyed = f"?property dso:key {literal(key)}"
        if exists(self.snapshot.index, keyed):
            sources += self._properties(keyed)
        if not sources and key != "weather":
            keys = column(self.snapshot.index, "SELECT DISTINCT ?key { ?property dso:key ?key }")
            raise unknown(f"{option('where')} key", typed_key, {*keys, *_ADDRESS_KEYS, "place", "weather"})
        return key, sources

    def _properties(self, keyed: str) -> list[_ValueSource]:
        # Boxes share dso:inScene, so it is scanned only for a key that some entity has.
        owners = together(scan(keyed), scan("?owner dso:hasProperty ?property"))
        on_entities = exists(self.snapshot.index, owners, "MINUS { ?owner dso:isPartOf ?whole }")
        link = "?property dso:inScene {}" if on_entities else "{} dso:hasProperty ?property"
        links = [scan(link.format("?frame"))]
        if self.scope.detector:  # the column may be in the detector's own file
            links.append(together(scan(link.format("?seen")), scan("?seen dso:comparedWith ?frame")))
        statement = together(scan(keyed), scan("?property dso:value ?value"))
        return [_ValueSource(statement, link) for link in links]

    def _values(self, sources: list[_ValueSource]) -> list[str]:
        queries = (f"SELECT DISTINCT ?value {{ {source.statement} }}" for source in sources)
        return sorted({value for query in queries for value in column(self.snapshot.index, query)})


def _night(night: bool) -> Condition:
    lacking = "of unknown light (the source does not say, and time or position is missing)"
    return Condition(
        description="night" if night else "day",
        outline=select("?frame", f"?frame dso:isNight {str(night).lower()}"),
        needs=(Requirement(lacking, select("DISTINCT ?frame", "?frame dso:isNight ?night")),),
    )


def _address(key: str) -> _ValueSource:
    return _ValueSource(f"?address dso:{key} ?value .", scan("?frame dso:hasLocation ?address"))


def _alternatives(value: str, known: list[str]) -> str:
    """Advice for a value that no frame has: the nearest known value, and all of them if they are few."""
    listing = f" Known: {', '.join(map(repr, known))}." if 0 < len(known) <= _LISTED_VALUES else ""
    return "" if value in known else suggestion(value, known) + listing
