"""Conditions on a frame's circumstances: the options ``night``, ``street`` and ``where``."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from pyoxigraph import Literal

from kg.search.columns import mask_of, take
from kg.search.conditions import Answer, Condition, ConditionBuilder, Requirement
from kg.search.objects import ALIASES, ObjectCondition, no_value, value_matches
from kg.search.patterns import (
    any_frame_of,
    column,
    exists,
    literal,
    scan,
    together,
    values,
)
from kg.search.request import ClassCondition, Range, key_of
from kg.search.rows import MEASURES, FrameSet, Values, any_of
from kg.search.table_rows import TableRows
from kg.search.vocabulary import OBJECT
from ontology.spellings import fold
from scenedata.errors import UserError, suggestion, unknown
from scenedata.motion.names import FACINGS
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
_OF_BOXES = (*MEASURES, *ALIASES, "facing")
_LISTED_VALUES = 10


@dataclass(frozen=True)
class _ValueSource:
    """Where the graph keeps the values of a ``where`` key: on addresses, sequences or property nodes."""

    statement: str
    """Binds ``?value``, and a node that ``link`` joins to ``?frame``."""
    link: str
    key: str = ""
    """The column of a user's table, if that is where the values are."""

    def frames(self, test: str = "") -> str:
        """Each ``?frame`` with a ``?value`` that passes ``test``."""
        return together(scan(self.statement, test), self.link)


class ContextConditionBuilder(ConditionBuilder):
    """Builds the conditions on light, street and other keys that a search has."""

    def conditions(self) -> Iterator[tuple[str, Condition]]:
        """One condition for each of these options that the search has, after the option as it was typed."""
        if (night := self.search.night) is not None:
            yield "night" if night else "day", self._night(night)
        if self.search.street is not None:
            yield option("street", self.search.street), self._street(self.search.street)
        for key, value in key_values(self.search.where, "where"):
            yield option("where", f"{key}={value}"), self._where(key, value)

    def _night(self, night: bool) -> Condition:
        lacking = "of unknown light (the source does not say, and time or position is missing)"
        lit = {each: self.rows.lit(night=each) for each in (True, False)}
        need = Requirement(lacking, any_of(list(lit.values())))
        return Condition("night" if night else "day", lit[night], lit[night], (need,))

    def _street(self, name: str) -> Condition:
        """The street of just this name if there is one; else every street whose name holds it."""
        if not name.strip():
            raise UserError(f"{option('street')} needs a name.")
        address = _address("street")
        streets = self._values([address])
        folded, with_street = fold(name), any_frame_of([address.frames()])
        named = [street for street in streets if fold(street) == folded]
        named = named or [street for street in streets if folded in fold(street)]
        frames = self.rows.matching(any_frame_of([address.frames(values("?value", map(Literal, named)))]))
        need = Requirement("without a street name (see `scenekg enrich`)", self.rows.matching(with_street))
        return Condition(
            f"the street {name!r}", frames, frames, (need,), hint=lambda: _alternatives(name, streets)
        )

    def weather(self, iri: str) -> Condition | None:
        """The condition for a class such as ``Rain``, which a column may state too; None for others."""
        words = _WEATHER_WORDS.get(iri.removeprefix(DSO))
        return self._where("weather", words[0]) if words else None

    def _where(self, typed_key: str, value: str) -> Condition:
        """The condition that a key has a value. Weather may also be stated as a class, such as ``Rain``."""
        key, sources = self._sources(typed_key)
        description = f"{key}={value}"
        words = tuple(
            sorted({value.lower(), *(unicodedata.normalize(form, value.lower()) for form in ("NFC", "NFD"))})
        )
        as_event, silent = [], None
        weather = next((name for name, same in _WEATHER_WORDS.items() if value.lower() in same), None)
        if key == "weather" and weather:
            words = _WEATHER_WORDS[weather]
            as_event = [self.rows.holding(self.vocabulary.under(DSO + weather))]
            silent = self.silent(DSO + weather).among
        test = f"FILTER(LCASE(STR(?value)) IN ({', '.join(map(literal, words))}))"
        tested = self._tested(
            sources, test, lambda it: np.any([value_matches(it, w)[0] for w in words], axis=0)
        )
        answering = self._tested(sources, "", lambda it: value_matches(it, value)[1])
        lacking = no_value(key) + " (see `scenekg enrich`)" * (key in _ADDRESS_KEYS)
        frames, need = any_of([tested, *as_event]), Requirement(lacking, answering, silent)
        allowed, by_arrays = Range.parse(value), None
        if allowed and allowed.low > allowed.high:
            raise UserError(f"{option('where')} {description!r}: a range is LOW..HIGH.")
        if key in _OF_BOXES and (allowed or not sources or key == "facing"):
            by_arrays = self._any_object(key, value, answering if sources else None)
            if not sources:
                return Condition(description, by_arrays=by_arrays)
        elif allowed and ".." in value:  # SPARQL's casts differ between servers, so arrays test a range
            if not any(source.key for source in sources):
                raise UserError(f"{option('where')} {description!r}: only a table's column takes a range.")
            return Condition(description, by_arrays=lambda: Answer(frames.mask, {lacking: ~answering.mask}))
        return Condition(
            description,
            frames,
            frames,
            (need,),
            by_arrays,
            hint=lambda: _alternatives(value, self._values(sources)),
        )

    def _any_object(self, key: str, value: str, own: FrameSet | None) -> Callable[[], Answer] | None:
        """A test of any object's measure, for the datasets that have no column ``own`` of that name."""
        if own and key == "facing" and value.lower() not in FACINGS:
            return None
        objects = ObjectCondition(
            self, ClassCondition("where", "Object", ((key, value),)), OBJECT, [self.silent(OBJECT)]
        )

        def answer() -> Answer:
            boxes, datasets = objects.answer(), self.rows.frames.dataset.codes
            has_own = np.isin(datasets, datasets[own.mask] if own else [])
            cannot = {why: mask & ~has_own for why, mask in boxes.cannot.items()}
            return Answer(
                boxes.found & ~has_own, cannot | {no_value(key): cannot.get(no_value(key), False) | has_own}
            )

        return answer

    def _tested(
        self, sources: list[_ValueSource], test: str, passes: Callable[[Values], np.ndarray]
    ) -> FrameSet:
        """The frames with a value that passes: ``test`` in SPARQL, and ``passes`` in a table's column."""
        others = [source.frames(test) for source in sources if not source.key]
        key = next((source.key for source in sources if source.key), "")

        def fetch() -> np.ndarray:
            count = len(self.rows.frames)
            found = self.rows.matching(any_frame_of(others)).mask if others else np.zeros(count, bool)
            for rows in filter(None, [self.rows, self.rows.detector] if key else []):
                values = rows.values(key)
                frame = values.frame[passes(values)]
                found = found | mask_of(
                    frame if rows is self.rows else take(self.timeline.annotated, frame, -1), count
                )
            return found

        return FrameSet(any_frame_of([source.frames(test) for source in sources]), fetch)

    def _sources(self, typed_key: str) -> tuple[str, list[_ValueSource]]:
        """A key as the store spells it, and where its values are."""
        key, sources = key_of(typed_key), []
        if key in _ADDRESS_KEYS:
            sources.append(_address(key))
        if key == "place":
            sources.append(_ValueSource("?drive dso:place ?value", scan("?frame dso:isPartOf ?drive")))
        if self.rows.has_key(key):
            sources += self._properties(key)
        if not sources and key not in ("weather", *_OF_BOXES):
            known = {*self.rows.keys(), *_ADDRESS_KEYS, "place", "weather", "occluded", "score", "speed"}
            raise unknown(f"{option('where')} key", typed_key, known)
        return key, sources

    def _properties(self, key: str) -> list[_ValueSource]:
        keyed = f"?property dso:key {literal(key)}"
        # Boxes share dso:inScene, so it is scanned only for a key that some entity has.
        owners = together(scan(keyed), scan("?owner dso:hasProperty ?property"))
        is_unsent = isinstance(self.rows, TableRows)
        on_entities = is_unsent or exists(
            self.rows.snapshot.index, owners, "MINUS { ?owner dso:isPartOf ?whole }"
        )
        link = "?property dso:inScene {}" if on_entities else "{} dso:hasProperty ?property"
        links = [scan(link.format("?frame"))]
        if self.rows.detector:  # the column may be in the detector's own file
            links.append(together(scan(link.format("?seen")), scan("?seen dso:comparedWith ?frame")))
        statement = together(scan(keyed), scan("?property dso:value ?value"))
        return [_ValueSource(statement, link, key) for link in links]

    def _values(self, sources: list[_ValueSource]) -> list[str]:
        queries = (f"SELECT DISTINCT ?value {{ {source.statement} }}" for source in sources)
        return sorted({value for query in queries for value in column(self.rows.snapshot.index, query)})


def _address(key: str) -> _ValueSource:
    return _ValueSource(f"?address dso:{key} ?value .", scan("?frame dso:hasLocation ?address"))


def _alternatives(value: str, known: list[str]) -> str:
    """Advice for a value that no frame has: the nearest known value, and all of them if they are few."""
    listing = f" Known: {', '.join(map(repr, known))}." if 0 < len(known) <= _LISTED_VALUES else ""
    return "" if value in known else suggestion(value, known) + listing
