"""Conditions on a frame's circumstances: ``--night``, ``--street`` and ``--where``."""

from collections.abc import Iterator
from dataclasses import dataclass

from pyoxigraph import Literal

import ontology
from kg.search.conditions import Condition, Requirement
from kg.search.patterns import (
    any_frame_of,
    classes_as,
    column,
    exists,
    scan,
    select,
    to_sparql,
    together,
    values,
)
from kg.search.request import Search
from kg.search.scope import Scope
from kg.search.vocabulary import Vocabulary
from kg.store.state import Snapshot
from ontology.spellings import fold
from scenedata.errors import UserError, suggestion, unknown
from scenedata.names import DSO
from scenedata.options import key_values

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
    """Somewhere in the graph that a key's values are kept."""

    statement: str
    """Binds ``?value``, and a node that ``link`` joins to ``?frame``."""
    link: str

    def frames(self, test: str = "") -> str:
        return together(scan(self.statement, test), self.link)


@dataclass(frozen=True)
class ContextConditions:
    """Builds the conditions of one search."""

    snapshot: Snapshot
    vocabulary: Vocabulary
    scope: Scope
    search: Search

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
            raise UserError("--street needs a name.")
        address = _address("street")
        streets = self._values([address])
        folded = fold(name)
        named = [street for street in streets if fold(street) == folded]
        named = named or [street for street in streets if folded in fold(street)]
        return Condition(
            description=f"the street {name!r}",
            outline=any_frame_of([address.frames(values("?value", map(Literal, named)))]),
            needs=(
                Requirement("without a street name (see `scenekg enrich`)", any_frame_of([address.frames()])),
            ),
            hint=lambda: _alternatives(name, streets),
        )

    def _where(self, typed_key: str, value: str) -> Condition:
        key, sources = self._sources(typed_key)
        words: tuple[str, ...] = (value.lower(),)
        as_event, stated_by = [], frozenset[str]()
        weather = next((name for name, same in _WEATHER_WORDS.items() if value.lower() in same), None)
        if key == "weather" and weather:
            words = _WEATHER_WORDS[weather]
            classes = classes_as("?class", self.vocabulary.under(DSO + weather))
            as_event = [together(classes, "?frame dso:includesType ?class")]
            stated_by = self._datasets_stating(DSO + weather)
        test = f"FILTER(LCASE(STR(?value)) IN ({', '.join(to_sparql(Literal(word)) for word in words)}))"
        answering = any_frame_of([source.frames() for source in sources])
        return Condition(
            description=f"{key}={value}",
            outline=any_frame_of([*(source.frames(test) for source in sources), *as_event]),
            needs=(Requirement(f"without a value for {key!r}", answering, met_by=stated_by),),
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
        keyed = f"?property dso:key {to_sparql(Literal(key))}"
        if exists(self.snapshot.index, keyed):
            sources += self._properties(keyed)
        if not sources and key != "weather":
            keys = column(self.snapshot.index, "SELECT DISTINCT ?key { ?property dso:key ?key }")
            raise unknown("--where key", typed_key, {*keys, *_ADDRESS_KEYS, "place", "weather"})
        return key, sources

    def _properties(self, keyed: str) -> list[_ValueSource]:
        # Boxes share dso:inScene, so it is scanned only for a key that some entity has.
        owners = together(scan(keyed), scan("?owner dso:hasProperty ?property"))
        on_entities = exists(self.snapshot.index, owners, "MINUS { ?owner dso:isPartOf ?whole }")
        link = "?property dso:inScene {}" if on_entities else "{} dso:hasProperty ?property"
        links = [scan(link.format("?frame"))]
        if self.scope.detector:  # the column may be in the detector's own file
            links.append(together(scan(link.format("?seen")), scan("?seen dso:comparedWith ?frame")))
        return [
            _ValueSource(together(scan(keyed), scan("?property dso:value ?value")), link) for link in links
        ]

    def _datasets_stating(self, weather: str) -> frozenset[str]:
        """Where a weather is an event, a frame without it has answered no."""
        classes = classes_as("?class", self.vocabulary.under(weather))
        sequences = select("DISTINCT ?whole", classes, "?whole dso:sequenceIncludesType ?class")
        query = (
            f"SELECT DISTINCT ?name {{ {sequences} OPTIONAL {{ ?whole dso:inDataset/rdfs:label ?name }} }}"
        )
        stating = column(self.snapshot.index, query)
        for graph in self.snapshot.manifest.of_kind("dataset"):  # its format has the label, even if unused
            if weather in ontology.label_table(graph.details["reader"]["vocabulary"]).values():
                stating.append(graph.name)
        return frozenset(each.name for each in self.scope.datasets if self.scope.read_as(each) in stating)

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
    listing = f" Known: {', '.join(map(repr, known))}." if 0 < len(known) <= _LISTED_VALUES else ""
    return "" if value in known else suggestion(value, known) + listing
