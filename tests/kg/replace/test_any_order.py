"""Random sequences of commands, against a plain model of what the user made.

Without an explicit option nothing of that is ever gone, and nothing in the store is stale.
For a longer search, set SCENEKG_STATEFUL_EXAMPLES.
"""

import os
import re
import shutil
import tempfile
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyoxigraph
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import scenekg
from scenedata.errors import UserError
from scenedata.runs import Run
from scenekg.api.runs import stored
from tests import small_maps
from tests.small_stores import BASE, DSO, indexed, recorded

DATASETS = ("mon", "tue")
CLASSES = {"car": "Car", "lorry9": "Truck"}
RULE = "CONSTRUCT {{ ?f <urn:{0}> ?f }} {{ ?f a dso:FrameScene ; dso:includesType dso:{0} }}"
FRAME = rf"<{BASE}([\w-]+)/frame/(\w+)/(\d+)>"

# A sequence is a list of frames, and a frame is a label and the vehicle's metres east.
frames = st.lists(st.tuples(st.sampled_from(list(CLASSES)), st.sampled_from([0, 10])), min_size=1, max_size=2)
picks = st.integers(0, 11)


def pick(choices, number):
    return sorted(choices)[number % len(choices)]


@dataclass
class Work:
    """What the user has made. A frame is (dataset, sequence, number)."""

    sequences: dict = field(default_factory=dict)
    """By dataset, the frames of each sequence."""
    appended: set = field(default_factory=set)
    mapped: set = field(default_factory=set)
    detected: set = field(default_factory=set)
    statements: dict = field(default_factory=dict)
    """The frames that each run and acceptance is about."""
    rules: dict = field(default_factory=dict)

    def frames(self):
        return {
            (name, sequence, number): frame
            for name, sequences in self.sequences.items()
            for sequence, rows in sequences.items()
            for number, frame in enumerate(rows)
        }

    def holding(self, name, sequences):
        """The work that still holds once the dataset ``name`` has these sequences."""
        after = deepcopy(self)
        after.sequences = {key: each for key, each in (self.sequences | {name: sequences}).items() if each}
        was, now = self.frames(), after.frames()
        same = {
            key
            for key in was
            if self.sequences[key[0]][key[1]] == after.sequences.get(key[0], {}).get(key[1])
        }
        after.appended = {key for key in self.appended if key[1] in after.sequences.get(key[0], ())}
        after.mapped = {key for key in self.mapped if key in now and now[key][1] == was[key][1]}
        after.detected = self.detected & now.keys()
        after.statements = {graph: about & same for graph, about in self.statements.items() if about & same}
        return after

    def loses_to(self, after):
        return (self.mapped, self.detected, self.statements) != (
            after.mapped,
            after.detected,
            after.statements,
        )


def table_of(sequences):
    rows = [
        (sequence, number, label, 5, 0, *small_maps.lon_lat(east_m, 0))
        for sequence, each in sequences.items()
        for number, (label, east_m) in enumerate(each)
    ]
    return pd.DataFrame(rows, columns=["sequence", "frame", "label", "x", "y", "lon", "lat"])


class AnyOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.graph = scenekg.open(self.folder / "store")
        self.town = small_maps.town().save(self.folder / "town.osm")
        self.work, self.paths, self.rule_folder = Work(), {}, None

    def teardown(self):
        shutil.rmtree(self.folder)

    def own(self, name):
        sequences = self.work.sequences[name]
        return {key: rows for key, rows in sequences.items() if (name, key) not in self.work.appended}

    def attempt(self, command, after, allowed, loses):
        """Run ``command(False)``, which must stop just if it loses work, and then if allowed with True."""
        before = self.graph.store.manifest()
        if loses:
            with pytest.raises(UserError, match="would lose"):
                command(False)
            assert self.graph.store.manifest() == before
        if allowed or not loses:
            command(allowed)
            self.work = after

    @initialize(a=frames, b=frames)
    def begin_with_work(self, a, b):
        for number in range(len(DATASETS)):
            self.load(number, a, b)
        self.append(0, a)
        self.enrich(0)
        self.detect(0)
        self.predict(range(10))
        self.accept(0)
        self.reload_cut_short(0, replace=True)  # Hypothesis turns rules off at random, and may leave no loss

    @precondition(lambda self: len(self.work.sequences) < len(DATASETS))
    @rule(number=picks, a=frames, b=frames)
    def load(self, number, a, b):
        name = pick(set(DATASETS) - set(self.work.sequences), number)
        self.paths[name] = Path(tempfile.mkdtemp(dir=self.folder), f"{name}.csv")
        table_of({"a": a, "b": b}).to_csv(self.paths[name], index=False)
        self.graph.load("table", self.paths[name], label_map="lorry9=Truck")
        self.work.sequences[name] = {"a": a, "b": b}

    @precondition(lambda self: self.work.sequences)
    @rule(number=picks, rows=frames)
    def append(self, number, rows):
        name = pick(self.work.sequences, number)
        sequence = f"later{number}"
        self.graph.load("table", table_of({sequence: rows}), name=name, append=True)
        self.work.sequences[name].setdefault(sequence, rows)
        self.work.appended.add((name, sequence))

    @precondition(lambda self: self.work.sequences)
    @rule(number=picks, sequence=st.sampled_from("abc"), rows=frames | st.none(), replace=st.booleans())
    def reload_edited(self, number, sequence, rows, replace):
        name = pick(self.work.sequences, number)
        own = {
            key: each for key, each in ({sequence: rows} | self.own(name) | {sequence: rows}).items() if each
        }
        if own:
            self.reload(name, own, replace)

    @precondition(lambda self: self.work.sequences)
    @rule(number=picks, replace=st.booleans())
    def reload_cut_short(self, number, replace):
        name = pick(self.work.sequences, number)
        *whole, (last, rows) = self.own(name).items()
        if own := dict(whole) | ({last: rows[:-1]} if rows[:-1] else {}):
            self.reload(name, own, replace)

    @precondition(lambda self: self.work.sequences)
    @rule(number=picks, move=st.booleans())
    def reload_unchanged(self, number, move):
        name = pick(self.work.sequences, number)
        if move:
            self.paths[name] = self.paths[name].rename(Path(tempfile.mkdtemp(dir=self.folder), f"{name}.csv"))
        self.reload(name, self.own(name), replace=False)
        assert self.graph.store.manifest().graphs[name].source == str(self.paths[name].resolve())

    def reload(self, name, own, replace):
        table_of(own).to_csv(self.paths[name], index=False)
        appended = {key: rows for key, rows in self.work.sequences[name].items() if key not in self.own(name)}
        after = self.work.holding(name, own | appended)
        command = lambda allow: self.graph.load("table", self.paths[name], replace=allow)  # noqa: E731
        self.attempt(command, after, replace, self.work.loses_to(after))

    @precondition(lambda self: self.work.sequences)
    @rule(number=picks)
    def enrich(self, number):
        name = pick(self.work.sequences, number)
        self.graph.enrich(name, osm=self.town)
        self.work.mapped |= {key for key in self.work.frames() if key[0] == name}

    @precondition(lambda self: self.work.sequences)
    @rule(number=picks)
    def detect(self, number):
        """Add a detected car to each frame of the sequences that have no detections."""
        name = pick(self.work.sequences, number)
        done = {key[1] for key in self.work.detected if key[0] == name}
        table = table_of(self.work.sequences[name]).assign(label="car").drop(columns=["lon", "lat"])
        self.graph.load("detections", table, of=name, name=f"{name}-found", append=bool(done))
        self.work.detected |= {key for key in self.work.frames() if key[0] == name and key[1] not in done}

    @precondition(lambda self: self.work.sequences)
    @rule(numbers=st.lists(picks, min_size=1, max_size=4))
    def predict(self, numbers):
        about = {pick(self.work.frames(), number) for number in numbers}
        subjects = [f"{BASE}{name}/frame/{sequence}/{number}" for name, sequence, number in sorted(about)]
        rows = pd.DataFrame({"subject": subjects, "predicate": DSO + "includesType", "object": DSO + "Bus"})
        run = Run(rows.assign(probability=0.9), list(self.work.sequences), "test", "0", 0, keep_facts=True)
        self.work.statements[stored(rows, run, self.graph).attrs["run"]] = about

    @precondition(lambda self: any(name.startswith("run") for name in self.work.statements))
    @rule(number=picks)
    def accept(self, number):
        run = pick([name for name in self.work.statements if name.startswith("run")], number)
        self.work.statements[self.graph.accept(run, min_probability=0.5)] = self.work.statements[run]

    @rule(
        folder=st.sampled_from(["rules", "other"]),
        kind=st.sampled_from(["Car", "Truck"]),
        replace=st.booleans(),
    )
    def add_rule(self, folder, kind, replace):
        (self.folder / folder).mkdir(exist_ok=True)
        (file := self.folder / folder / "close.rq").write_text(RULE.format(kind))
        after = deepcopy(self.work)
        after.rules["close"] = (folder, kind)
        old_folder, old_kind = self.work.rules.get("close", (folder, kind))
        loses = old_folder != folder and old_kind != kind
        self.attempt(lambda allow: self.graph.add_rule(file, replace=allow), after, replace, loses)

    @precondition(lambda self: self.work.sequences)
    @rule(number=picks, force=st.booleans())
    def remove_dataset(self, number, force):
        name = pick(self.work.sequences, number)
        after = self.work.holding(name, {})
        loses = self.work.loses_to(after) or f"{name}/osm" in self.graph.store.manifest().graphs
        self.attempt(lambda allow: self.graph.remove(name, force=allow), after, force, loses)

    @precondition(lambda self: self.work.statements)
    @rule(number=picks)
    def remove_statements(self, number):
        name = pick(self.work.statements, number)
        self.graph.remove(name)
        del self.work.statements[name]

    @rule()
    def dump(self):
        self.graph.dump(self.folder / "all.nt", replace=True)
        dumped = {f"{quad.triple} ." for quad in pyoxigraph.parse(path=self.folder / "all.nt")}
        assert {line for line in dumped if BASE in line} >= {
            line for line in recorded(self.graph) if BASE in line
        }

    @invariant()
    def the_store_holds_just_the_users_work(self):
        lines, work = recorded(self.graph), self.work
        assert indexed(self.graph) == lines
        text = "\n".join(line for line in lines if BASE in line)

        def found(pattern):
            return {(name, sequence, int(number)) for name, sequence, number in re.findall(pattern, text)}

        frames, detections = work.frames(), {(f"{name}-found", *rest) for name, *rest in work.detected}
        showing = {
            kind: {key for key in frames if CLASSES[frames[key][0]] == kind} for kind in CLASSES.values()
        }
        assert found(FRAME) == frames.keys() | detections
        for kind, seen in {"Car": showing["Car"] | detections, "Truck": showing["Truck"]}.items():
            assert found(rf"{FRAME} <{DSO}includesType> <{DSO}{kind}>") == seen
            is_sought = work.rules.get("close", ("", ""))[1] == kind
            assert found(rf"{FRAME} <urn:{kind}>") == (seen if is_sought else set())
        assert found(rf"{FRAME} <{DSO}hasMapRadius>") == work.mapped
        assert found(rf"<{DSO}comparedWith> {FRAME}") == work.detected
        assert (
            found(rf"<{DSO}matches> <{BASE}(\w+)/observation/(\w+)/(\d+)/") == work.detected & showing["Car"]
        )

        graphs = self.graph.store.manifest().of_kind("run", "acceptance")
        assert {graph.name for graph in graphs} == work.statements.keys()
        accepted = set()
        for graph in graphs:
            about = work.statements[graph.name]
            assert graph.details["predictions"] == len(about)
            if graph.kind == "run":
                assert found(rf"<{BASE}{graph.name}/prediction/\d+> <[^>]*#subject> {FRAME}") == about
            else:
                accepted |= about
        assert found(rf"{FRAME} <{DSO}includesType> <{DSO}Bus>") == accepted
        assert found(rf"/accepted/[^>]*> <{DSO}presentIn> {FRAME}") == accepted


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(
    max_examples=int(os.environ.get("SCENEKG_STATEFUL_EXAMPLES", 3)),
    stateful_step_count=12,
    phases=[Phase.generate],  # shrinking would replay hundreds of stores
    suppress_health_check=list(HealthCheck),
)
