"""Conditions on the classes in a frame: the options ``with_``, ``without``, ``near`` and ``missed``."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from kg.search.conditions import (
    MAP,
    POSE,
    Condition,
    ConditionBuilder,
    Requirement,
    not_labelled,
    report_absent,
)
from kg.search.context_conditions import ContextConditionBuilder
from kg.search.patterns import (
    any_frame_of,
    classes_as,
    column,
    either,
    exists,
    including,
    literal,
    scan,
    select,
    together,
    unless,
)
from kg.search.request import ClassCondition
from scenedata.errors import UserError
from scenedata.names import DSO, local_name
from scenedata.options import option
from scenedata.report import log


class ClassConditionBuilder(ConditionBuilder):
    """Builds the conditions on the classes that a search names."""

    def conditions(self) -> Iterator[Condition]:
        """One condition for each class that the search names."""
        for text in self.search.with_:
            yield self._presence(ClassCondition.parse(text, "with_"))
        for text in self.search.near:
            yield self._presence(ClassCondition.parse(text, "near"), on_map=True)
        for text in self.search.without:
            yield self._presence(ClassCondition.parse(text, "without"), negated=True)
        for text in self.search.missed:
            yield self._missed(ClassCondition.parse(text, "missed"))

    @cached_property
    def _map_features(self) -> set[str]:
        return self.vocabulary.under(DSO + "MapFeature")

    @cached_property
    def _indoor(self) -> bool:
        return self.scope.is_indoor(self.snapshot.index)

    def _presence(self, wanted: ClassCondition, *, negated: bool = False, on_map: bool = False) -> Condition:
        """The condition that a frame has, or with ``negated`` lacks, enough of a class near enough."""
        prefer = self._map_features if on_map else ()
        iri = self.vocabulary.find(wanted.name, indoor=self._indoor, prefer=prefer)
        if on_map and iri not in self._map_features:
            raise UserError(
                f"{option('near')} takes a map feature, such as Crossing or School, not {wanted.name!r}. "
                f"For what the sensors saw, use {option('with_', local_name(iri) + ':within=METRES')}."
            )
        if wanted.within_m is not None and self.search.with_predicted is not None:
            log.warning("A prediction has no distance, so none counts as %s within a distance.", wanted.name)
        context = ContextConditionBuilder(
            self.snapshot, self.vocabulary, self.scope, self.search, self.coverage
        )
        if not wanted.is_measured and (weather := context.weather(iri)):
            outline = any_frame_of([weather.outline, self._including(self.vocabulary.under(iri))])
            return replace(weather, description=f"any {local_name(iri)}", outline=outline, negated=negated)
        itself, *as_rider = self.vocabulary.markings(iri)
        markings = [itself, *(marking for marking in as_rider if self._is_held(marking[0]))]

        def exact(few_frames: str | None) -> str:
            parts = [[self._measured(classes, wanted, few_frames) for classes in each] for each in markings]
            return any_frame_of([together(*each) for each in parts]) if len(parts) > 1 else parts[0][0]

        outlines = [together(*map(self._including, marking)) for marking in markings]
        return Condition(
            description=f"any {local_name(iri)}",
            outline=any_frame_of(outlines) if len(outlines) > 1 else outlines[0],
            exact=exact if wanted.is_measured else None,
            negated=negated,
            classes=frozenset(each for marking in markings for classes in marking for each in classes),
            needs=self._needs(iri, wanted, negated),
        )

    def _needs(self, iri: str, wanted: ClassCondition, negated: bool) -> tuple[Requirement, ...]:
        """What a frame needs for that condition to be decided: labels, map data, positions, or boxes."""
        if iri in self._map_features:
            return self._map_needs(iri, wanted)
        report_absent(iri, self.coverage.assumed_absent(self.vocabulary.markings(iri)))
        needs = [self._labels(iri)]
        if wanted.within_m is not None:
            needs.append(self._positions(iri, negated))
            if wanted.at_least > 1:
                boxless = self.searched(self.coverage.without_boxes())
                needs.append(Requirement(f"loaded with {option('boxes', False)}", among=boxless))
        return tuple(needs)

    def _labels(self, iri: str) -> Requirement:
        silent = self.searched(self.coverage.silent(self.vocabulary.markings(iri)))
        return Requirement(not_labelled(iri), among=silent, unless_found=True)

    def _positions(self, iri: str, negated: bool) -> Requirement:
        """An ego pose, and a position for the class: an accepted fact or a segmented class has none."""
        # The check reads every presence, so it is made only where a hit depends on it, or positions are rare.
        if not negated and self.coverage.layers.of.get(iri) in ("objects", "attributes"):
            return POSE
        of_class = scan(classes_as("?class", self.vocabulary.covered_by(iri)), "?presence dso:ofClass ?class")
        nowhere = select(
            "?presence", of_class, f"MINUS {select('?presence', '?presence dso:nearest ?nearest')}"
        )
        unplaced = select("DISTINCT ?frame", nowhere, scan("?presence dso:presentIn ?frame"))
        if not exists(self.snapshot.index, unplaced, POSE.pattern):
            return POSE
        lacking = f"without an ego pose, or whose {local_name(iri)} has no position"
        placed = select("?frame", POSE.pattern, unless(unplaced, "?unplaced"))
        return Requirement(lacking, placed, unless_found=True)

    def _map_needs(self, iri: str, wanted: ClassCondition) -> tuple[Requirement, ...]:
        """A map that was read for this feature, and as far as the condition asks."""
        unsought = self.searched(self.coverage.unsought(self.vocabulary.under(iri)))
        tagged = Requirement(f"whose map was read without a tag for {local_name(iri)}", among=unsought)
        if wanted.within_m is None:
            return MAP, tagged
        if wanted.at_least > 1:
            raise UserError(f"The map feature {wanted.name} takes within= or min=, but not both.")
        reach = f"?frame dso:hasMapRadius ?radius FILTER(?radius >= {_metres(wanted)})"
        metres = f"{wanted.within_m:g}"
        lacking = f"without map data out to {metres} m (see `scenekg enrich --radius {metres}`)"
        return Requirement(lacking, select("DISTINCT ?frame", reach), unless_found=True), tagged

    def _is_held(self, classes: set[str]) -> bool:
        """Whether any frame of the store includes one of ``classes``."""
        return exists(self.snapshot.index, including(classes))

    def _predicted(self, classes: set[str]) -> str:
        """A frame and a class, each once, that a run predicts with enough probability."""
        assert self.search.with_predicted is not None
        least = literal(float(self.search.with_predicted))
        return select(
            "DISTINCT ?frame ?class",
            scan(classes_as("?class", classes), "?prediction rdf:object ?class"),
            scan("?prediction rdf:predicate dso:includesType"),
            scan(f"?prediction dso:probability ?probability FILTER(?probability >= {least})"),
            scan("?prediction rdf:subject ?frame"),
        )

    def _including(self, classes: set[str]) -> str:
        """The frames that include one of ``classes``, as a fact or, if asked for, as a prediction."""
        predicted = [] if self.search.with_predicted is None else [self._predicted(classes)]
        return any_frame_of([including(classes), *predicted])

    def _measured(self, classes: set[str], wanted: ClassCondition, few_frames: str | None) -> str:
        """The frames with enough of ``classes`` near enough.

        A ``dso:Presence`` node has a class's count and its nearest distance, so it serves for either limit.
        Both limits at once need the boxes.
        """
        if wanted.within_m is not None and wanted.at_least > 1:
            return self._enough(self._boxes(classes, wanted), wanted)
        figure = "?presence dso:count ?count" if wanted.within_m is None else "?presence dso:nearest ?nearest"
        of_class = scan(classes_as("?class", classes), "?presence dso:ofClass ?class")
        if few_frames is None:
            presences = together(of_class, scan(figure), scan("?presence dso:presentIn ?frame"))
        else:
            # OPTIONAL fixes the order of the look-ups. Oxigraph hashes only on what is surely bound.
            own = select(
                "?frame (COALESCE(?own, ?frame) AS ?presence)",
                few_frames,
                "OPTIONAL { ?own dso:presentIn ?frame }",
            )
            presences = together(own, of_class, f"OPTIONAL {{ {figure} }}")
        if wanted.within_m is not None:
            return select("DISTINCT ?frame", presences, f"FILTER(?nearest <= {_metres(wanted)})")
        if self.search.with_predicted is not None:
            unstated = "FILTER NOT EXISTS { ?frame dso:includesType ?class }"
            predicted = together(self._predicted(classes), unstated, "BIND(1 AS ?count)")
            presences = either(presences, predicted)
        return select("?frame", presences, then=f"GROUP BY ?frame HAVING (SUM(?count) >= {wanted.at_least})")

    def _boxes(self, classes: set[str], wanted: ClassCondition, *, only_of: set[str] | None = None) -> str:
        """Each ``?box`` and its ``?frame``. An event's box is its participant's, while the event lasts."""
        events = classes & self.vocabulary.under(DSO + "Event")
        with_events = self._is_held(events)
        owners = {}  # by the variable that a frame includes
        if classes - events or not with_events:
            owners["?entity"] = together(classes_as("?class", classes - events), "?entity a ?class .")
        while_it_lasts = []
        if with_events:
            taking_part = "?event a ?class ; dso:hasParticipant ?entity ."
            owners["?event"] = together(classes_as("?class", events), taking_part)
            included = [
                together(owner, f"OPTIONAL {{ ?in dso:includes {it} }}") for it, owner in owners.items()
            ]
            lasting = select("DISTINCT ?entity (COALESCE(?in, ?entity) AS ?frame)", either(*included))
            while_it_lasts.append(lasting)
            if only_of:
                while_it_lasts.append(select("?entity", classes_as("?own", only_of), "?entity a ?own"))
        near = []
        if wanted.within_m is not None:
            near = [scan(f"?box dso:distance ?distance FILTER(?distance <= {_metres(wanted)})")]
        boxes = select(
            "?box ?entity ?frame",
            select("DISTINCT ?entity", either(*owners.values())),
            scan("?box dso:ofEntity ?entity"),
            *near,
            scan("?box dso:inScene ?frame"),
        )
        return together(boxes, *while_it_lasts)

    def _missed(self, wanted: ClassCondition) -> Condition:
        """The condition that a frame has enough annotated boxes of a class that no detection matches."""
        detector = self.scope.detector
        assert detector is not None
        node = detector.term
        iri = self.vocabulary.find(wanted.name)
        known = set(column(self.snapshot.index, f"SELECT ?class {{ {node} dso:detects ?class }}"))
        classes = self.vocabulary.covered_by(iri) & (known | self.vocabulary.under(DSO + "Event"))
        if known and not classes and not any(iri in self.vocabulary.under(each) for each in known):
            names = ", ".join(sorted(map(local_name, known)))
            raise UserError(
                f"{detector.name} does not detect {wanted.name}, so it misses none. It detects {names}."
            )
        found = scan("?detection dso:matches ?box")
        if any(other.detections_of == detector.detections_of for other in self.scope.others):
            found = together(scan(f"?seen dso:inDataset {node}"), scan("?detection dso:inScene ?seen"), found)
        unmatched = together(self._boxes(classes, wanted, only_of=known), f"MINUS {select('?box', found)}")
        return Condition(
            description=f"any annotated {local_name(iri)} of a class that {detector.name} detects",
            outline=self._including(classes),
            exact=lambda few_frames: self._enough(unmatched, wanted),
            needs=(self._labels(iri), *([] if wanted.within_m is None else [POSE])),
        )

    def _enough(self, boxes: str, wanted: ClassCondition) -> str:
        """The frames in which ``boxes`` hold enough objects. A table's row may stand for several."""
        sizes, total = "", "COUNT(*)"
        if exists(self.snapshot.index, "?box dso:groupSize ?size"):
            sizes, total = f"OPTIONAL {scan('?box dso:groupSize ?size')}", "SUM(COALESCE(?size, 1))"
        return select("?frame", boxes, sizes, then=f"GROUP BY ?frame HAVING ({total} >= {wanted.at_least})")


def _metres(wanted: ClassCondition) -> str:
    assert wanted.within_m is not None
    return literal(float(wanted.within_m))
