"""Conditions on the classes in a frame: the options ``with_``, ``without``, ``near`` and ``missed``."""

from collections.abc import Iterator
from functools import cached_property

from kg.search.conditions import MAP, POSE, Condition, ConditionBuilder, Requirement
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
)
from kg.search.request import ClassCondition
from scenedata.errors import UserError
from scenedata.names import DSO, local_name
from scenedata.options import option
from scenedata.report import log

# Some sources say only "rider", of anything; the vehicle in the same frame tells which kind.
_RIDDEN = {DSO + "Cyclist": DSO + "Bicycle", DSO + "Motorcyclist": DSO + "Motorcycle"}
_PLAIN_RIDERS = {DSO + "Cyclist": {DSO + "Rider"}, DSO + "Motorcyclist": {DSO + "Rider", DSO + "WithRider"}}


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
        # Each marking is one way in which datasets label the thing: a frame needs a class from each set.
        markings = [[self.vocabulary.covered_by(iri)]]
        if iri in _RIDDEN and self._is_held(_PLAIN_RIDERS[iri]):
            markings.append([_PLAIN_RIDERS[iri], {_RIDDEN[iri]}])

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
        """What a frame needs for that condition to be decided: map data, an ego pose, or boxes."""
        if iri in self._map_features:
            if wanted.within_m is None:
                return (MAP,)
            if wanted.at_least > 1:
                raise UserError(f"The map feature {wanted.name} takes within= or min=, but not both.")
            reach = f"?frame dso:hasMapRadius ?radius FILTER(?radius >= {_metres(wanted)})"
            lacking = f"without map data out to {wanted.within_m:g} m (see `scenekg enrich --radius`)"
            return (Requirement(lacking, select("DISTINCT ?frame", reach)),) if negated else (MAP,)
        if wanted.within_m is None:
            return ()
        loaded = self.snapshot.manifest.of_kind("dataset")
        boxless = frozenset(graph.name for graph in loaded if not graph.options.get("boxes", True))
        if wanted.at_least == 1 or not boxless:
            return (POSE,)
        lacking = f"without an ego pose, or loaded with {option('boxes', False)}"
        return (Requirement(lacking, POSE.pattern, unmet_by=boxless),)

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
            return _enough(self._boxes(classes, wanted), wanted)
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
            exact=lambda few_frames: _enough(unmatched, wanted),
            needs=() if wanted.within_m is None else (POSE,),
        )


def _enough(boxes: str, wanted: ClassCondition) -> str:
    return select("?frame", boxes, then=f"GROUP BY ?frame HAVING (COUNT(*) >= {wanted.at_least})")


def _metres(wanted: ClassCondition) -> str:
    assert wanted.within_m is not None
    return literal(float(wanted.within_m))
