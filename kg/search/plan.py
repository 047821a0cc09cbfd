"""Turning a search into one SPARQL query, running it, and reporting the frames that it left out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from kg.search.accepted import with_accepted
from kg.search.class_conditions import ClassConditionBuilder
from kg.search.conditions import UNMATCHED, Condition, Requirement
from kg.search.context_conditions import ContextConditionBuilder
from kg.search.coverage import Coverage
from kg.search.hits import Hit
from kg.search.patterns import (
    count,
    group,
    marking,
    rows,
    scan,
    select,
    together,
    unless,
    with_prefixes,
)
from kg.search.request import Search
from kg.search.scope import Scope, report_unindexed
from kg.search.vocabulary import Vocabulary
from kg.store.state import Snapshot
from scenedata.options import option
from scenedata.report import log

_FEW_FRAMES = 0.15
"""Under this share of a store's frames, looking up their presences is quicker than scanning them all."""


class Plan:
    """The query plan for one search of one snapshot."""

    def __init__(self, snapshot: Snapshot, search: Search) -> None:
        self._index = snapshot.index
        self._search = search
        self._snapshot = snapshot
        report_unindexed(snapshot.manifest, search.datasets)
        self.scope = Scope.of(self._index, search)
        vocabulary = Vocabulary(self._index)
        coverage = Coverage(snapshot, vocabulary, self.scope.read)
        self._conditions = [
            *ContextConditionBuilder(snapshot, vocabulary, self.scope, search, coverage).conditions(),
            *ClassConditionBuilder(snapshot, vocabulary, self.scope, search, coverage).conditions(),
        ]

    @cached_property
    def query(self) -> str:
        """The query for every hit, in no order."""
        listed = self.scope.listed
        columns = ["?dataset", "?sequence", "?label", "?index"]
        optional = [scan(f"{listed} dso:frameIndex ?index")]
        if self._search.clips:
            columns.append("?previous")
            before = [f"{listed} dso:occursAfter ?before", "?before dso:frameIndex ?previous"]
            optional.append(select(f"{listed} ?previous", *map(scan, before)))
        if self._search.positions:
            columns += ["?lat", "?lon"]
            point = ["?point dso:latitude ?lat", "?point dso:longitude ?lon"]
            optional.append(scan(scan(f"{listed} dso:hasLocation ?point"), *map(scan, point)))
        labelled = scan(f"{listed} rdfs:label ?label")
        body = group(self._matching(), labelled, *(f"OPTIONAL {pattern}" for pattern in optional))
        return with_prefixes(f"SELECT {' '.join(columns)}\nWHERE {body}")

    def run(self) -> list[Hit]:
        """Find the hits, and report what was left out and why there are none."""
        with ThreadPoolExecutor(1) as aside:  # Oxigraph releases the GIL
            counting = aside.submit(self._left_out)
            found = rows(self._index, self.query)
            totals, left_out = counting.result()
        skipped = ", ".join(each.name for each in self.scope.others if each.detections_of)
        if skipped and not (self._search.datasets or self._search.missed):
            log.info("Detections are searched only when %s names them: %s.", option("datasets"), skipped)
        for lacking, counts in left_out.items():
            each = ", ".join(f"{name}: {frames:,} of {totals[name]:,}" for name, frames in counts.items())
            log.warning("Left out %s frames %s: %s.", f"{counts.total():,}", lacking, each)
        if found:
            log.info("%s of %s frames match.", f"{len(found):,}", f"{totals.total():,}")
        elif any(counts == totals for counts in left_out.values()):
            log.warning("No frame matches: none could answer every condition.")
        else:
            self._explain_empty(totals.total())
        wanted = {iri for each in self._conditions if not each.negated for iri in each.classes}
        return with_accepted([Hit.of(row, self._search) for row in found], self._snapshot, self.scope, wanted)

    def _matching(self) -> str:
        """The frames that meet every condition, with their dataset and sequence."""
        wanted = [each for each in self._conditions if not each.negated]
        unwanted = [each for each in self._conditions if each.negated]
        few_frames = self._few_frames(wanted) if any(each.exact for each in self._conditions) else None

        def pattern(condition: Condition) -> str:
            return condition.exact(few_frames) if condition.exact else condition.outline

        # A frame may lack a class only because it lacks the data, so negated conditions add their needs.
        needs = dict.fromkeys(need for each in unwanted for need in _in_force(each))
        return select(
            f"?dataset ?sequence {self.scope.listed}",
            *map(pattern, wanted),
            *(need.pattern for need in needs if need.among is None),
            self.scope.frames,
            *(unless(pattern(each), f"?has{number}") for number, each in enumerate(unwanted)),
            *(_lacking(need, f"?met{number}", "!") for number, need in enumerate(needs) if need.among),
        )

    def _few_frames(self, wanted: list[Condition]) -> str | None:
        """A pattern for the frames that the conditions' outlines and the scope leave, if those are few."""
        parts = [each.outline for each in wanted] + ([] if self.scope.is_whole_store else [self.scope.frames])
        if not parts:
            return None
        candidates = select("?frame", *parts)
        everywhere = count(self._index, "?frame dso:isPartOf ?whole")
        return candidates if count(self._index, candidates) <= _FEW_FRAMES * everywhere else None

    def _left_out(self) -> tuple[Counter[str], dict[str, Counter[str]]]:
        """Count frames by dataset: all of them, and under each requirement's words those that lack it."""
        needs = list(dict.fromkeys(need for each in self._conditions for need in _in_force(each)))
        totals, *counted = self._count_frames(self.scope.frames, needs)
        lacking = dict(zip(needs, counted, strict=True))
        left_out: dict[str, Counter[str]] = defaultdict(Counter)
        for condition in self._conditions:
            for need in _in_force(condition):
                found = self._found(condition, need) if need.unless_found and lacking[need] else Counter()
                left_out[need.lacking] |= lacking[need] - found
        if self.scope.detector:
            compared, totals = totals, self._count_frames(self.scope.own_frames)[0]
            left_out[UNMATCHED] = totals - compared
        return totals, {words: counts for words, counts in left_out.items() if counts}

    def _found(self, condition: Condition, need: Requirement) -> Counter[str]:
        """Count the frames that lack ``need``, but in which the condition finds its class all the same."""

        def counted(pattern: str) -> Counter[str]:
            return self._count_frames(together(pattern, self.scope.frames, _lacking(need, "?met")))[0]

        found = counted(condition.outline)
        return counted(condition.exact(None)) if found and condition.exact else found

    def _count_frames(self, frames: str, needs: Sequence[Requirement] = ()) -> list[Counter[str]]:
        """Count ``frames`` by dataset: all of them, then those that lack each requirement."""
        marks = {need: f"?meets{number}" for number, need in enumerate(needs) if need.pattern}
        pattern = group(frames, *(marking(need.pattern, mark) for need, mark in marks.items()))
        counts = " ".join(f"(COUNT({mark}) AS ?count{at})" for at, mark in enumerate(["*", *marks.values()]))
        keys = ["?dataset", *["?sequence"] * any(need.among and need.among.parts for need in needs)]
        query = f"SELECT {' '.join(keys)} {counts} {pattern} GROUP BY {' '.join(keys)}"
        totals = Counter[str]()
        lacking = {need: Counter[str]() for need in needs}
        for row in sorted(rows(self._index, query)):
            dataset, (total, *met) = row[0], map(int, row[len(keys) :])
            sequence, meeting = row[1] if len(keys) > 1 else "", dict(zip(marks, met, strict=True))
            totals[dataset] += total
            for need in needs:
                if need.among is None or need.among.has(dataset, sequence):
                    lacking[need][dataset] += total - meeting.get(need, 0)
        return [+each for each in (totals, *lacking.values())]

    def _explain_empty(self, total: int) -> None:
        log.warning("None of the %s frames matches.", f"{total:,}")
        for condition in self._conditions:
            frames = count(self._index, together(condition.outline, self.scope.frames))
            hint = condition.hint() if condition.hint and not frames else ""
            log.warning("  Frames with %s: %s.%s", condition.description, f"{frames:,}", hint)


def _in_force(condition: Condition) -> list[Requirement]:
    """The condition's requirements that some searched frame may lack."""
    return [need for need in condition.needs if need.among is None or need.among]


def _lacking(need: Requirement, mark: str, negation: str = "") -> str:
    """Keep the frames that lack ``need``, or with the ``negation`` "!" the others."""
    tests = [f"({need.among.test()})"] if need.among else []
    tests += [f"!BOUND({mark})"] if need.pattern else []
    return together(need.pattern and marking(need.pattern, mark), f"FILTER({negation}({' && '.join(tests)}))")
