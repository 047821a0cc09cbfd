"""Loading a name again, appending and removing lose nothing unasked, and no more than must go."""

import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import scenekg
from benchmarks.shapes import drives
from scenedata.errors import UserError
from scenedata.export import ExportOptions
from scenedata.runs import Run
from scenedata.synthetic.nuscenes import generate
from scenedata.synthetic.rooms import write_rooms
from scenekg.api import runs
from tests import small_maps
from tests.small_stores import BASE, DSO, STREET, count, files, indexed, recorded, store_run, write

HEADER = "sequence,frame,label\n"
TUKTUK = f"""<urn:Tuktuk> rdfs:subClassOf <urn:Cart> ; rdfs:label "tuktuk" .
<urn:Cart> rdfs:subClassOf <{DSO}Vehicle> ."""
TURTLE = "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n"


def placed(rows):
    """A table of (sequence, frame, label, metres east) rows, each box 5 m ahead."""
    lines = [
        f"{s},{f},{label},5,0,{','.join(map(str, small_maps.lon_lat(east, 0)))},{s}{f}.png\n"
        for s, f, label, east in rows
    ]
    return "sequence,frame,label,x,y,lon,lat,image\n" + "".join(lines)


ROWS = [("a", 0, "car", 0), ("a", 1, "car", 5), ("b", 0, "car", 10), ("b", 1, "car", 15)]


@pytest.fixture
def worked(tmp_path):
    """The dataset `gt` with a map, detections (those of `b` appended), a run and accepted facts."""
    (tmp_path / "data").mkdir()
    graph = scenekg.open(tmp_path / "scenekg-store")
    graph.load("table", write(tmp_path / "data" / "gt.csv", placed(ROWS)))
    graph.enrich("gt", osm=small_maps.town().save(tmp_path / "town.osm"))
    for sequence in "ab":
        found = pd.DataFrame({"sequence": sequence, "frame": [0, 1], "label": "car", "x": 5, "y": 0})
        graph.load("detections", found, of="gt", name="found", append=sequence == "b")
    graph.accept(store_run(graph, "gt", [("a", "0", "Bus", 0.9), ("b", "1", "Bus", 0.9)]), min_probability=0)
    (tmp_path / "town.osm").unlink()
    return graph


def work(graph):
    patterns = [
        "?p a dso:Prediction",
        "?f dso:includesType dso:Bus",
        "?f dso:hasMapRadius ?r",
        "?d dso:matches ?b",
    ]
    assert indexed(graph) == recorded(graph)
    return [count(graph, pattern) for pattern in patterns]


def test_a_moved_source_is_unchanged_and_its_path_and_images_follow(cli, worked, tmp_path):
    before = recorded(worked)
    (tmp_path / "data").rename(tmp_path / "moved")
    assert "unchanged" in cli("load", "table", "moved/gt.csv").err
    assert recorded(worked) == before
    assert worked.store.manifest().graphs["gt"].source == str(tmp_path / "moved" / "gt.csv")
    for name in ("gt", "found"):
        paths = worked.find(with_="Car", datasets=name, images=True)["filepath"]
        assert paths[0] == str(tmp_path / "moved" / "a0.png")


def test_moved_folders_of_other_formats_are_unchanged(tmp_path):
    graph = scenekg.open(tmp_path / "store")
    generate(tmp_path / "old" / "drives", scenes=2)
    write_rooms(tmp_path / "old" / "rooms", 1, points_per_object=6)
    (tmp_path / "old" / "rooms" / "scans").rename(tmp_path / "old" / "scans")
    write(tmp_path / "old" / "own.ttl", TURTLE + TUKTUK)
    sources = {"nuscenes": "drives", "3dssg": "rooms", "rdf": "own.ttl"}
    for format_name, path in sources.items():
        scans = {"scans": tmp_path / "old" / "scans"} if format_name == "3dssg" else {}
        graph.load(format_name, tmp_path / "old" / path, **scans)
    before = graph.store.manifest().of_kind("dataset", "rdf")
    (tmp_path / "old").rename(tmp_path / "new")
    for format_name, path in sources.items():
        graph.load(format_name, tmp_path / "new" / path)
    after = graph.store.manifest().of_kind("dataset", "rdf")
    assert [each.folder for each in after] == [each.folder for each in before]
    assert all(Path(each.source).is_relative_to(tmp_path / "new") for each in after)


def test_a_source_cut_short_stops_and_then_loses_only_what_is_gone(cli, worked, tmp_path):
    write(tmp_path / "data" / "gt.csv", placed(ROWS[:3]))
    before = files(worked.path)
    said = cli("load", "table", "data/gt.csv", status=2).err
    for line in ("sequence b", "run-1: 1 of 2 predictions", "accepted-1: 1 of 2 accepted facts", "--replace"):
        assert line in said
    assert "gt/osm: 1 of 4 frames" in said and "found: 1 of 4 frames" in said
    assert files(worked.path) == before
    cli("load", "table", "data/gt.csv", "--replace")
    assert work(worked) == [1, 1, 3, 3]
    assert count(worked, "?p a dso:Presence ; dso:ofClass dso:Bus") == 1
    worked.accept("run-1", min_probability=0)
    assert work(worked) == [1, 1, 3, 3]


def test_corrected_labels_keep_maps_and_appended_detections_which_are_matched_anew(worked, tmp_path):
    for name in ("run-1", "accepted-1"):
        worked.remove(name)
    rows = [("new", 0, "car", 20), *ROWS[2:], ROWS[0], ("a", 1, "dog", 5)]
    worked.load("table", write(tmp_path / "data" / "gt.csv", placed(rows)))
    assert work(worked) == [0, 0, 4, 3]
    assert count(worked, f"<{BASE}gt/frame/new/0> dso:hasMapRadius ?r") == 0
    assert count(worked, f"?f dso:inDataset <{BASE}found> ; a dso:FrameScene") == 4
    assert worked.validate(everything=True).empty


def test_new_sequences_and_new_columns_lose_nothing(worked, tmp_path):
    grown = pd.read_csv(write(tmp_path / "data" / "gt.csv", placed([("0", 0, "van", 0), *ROWS])))
    grown.assign(note="checked", length=4).to_csv(tmp_path / "data" / "gt.csv", index=False)
    worked.load("table", tmp_path / "data" / "gt.csv")
    assert work(worked) == [2, 2, 4, 4]
    assert count(worked, "?box dso:length ?m") == 5


def test_a_reload_keeps_its_options_until_one_is_given_or_forgotten(cli, tmp_path):
    write(tmp_path / "x.csv", "sequence,frame,kind,score,x,y\na,0,auto9,0.3,1,1\n")
    options = ["--label-map", "auto9=Car", "--columns", "label=kind", "--min-score", 0.2, "--no-boxes"]
    cli("load", "table", "x.csv", *options)
    graph = scenekg.open()
    write(tmp_path / "x.csv", "sequence,frame,kind,score,x,y\na,0,auto9,0.3,1,1\nb,0,auto9,0.3,1,1\n")
    assert "--label-map auto9=Car" in cli("load", "table", "x.csv").err
    assert (count(graph, "?f dso:includesType dso:Car"), count(graph, "?b a dso:Observation")) == (2, 0)
    cli("load", "table", "x.csv", "--label-map", "auto9=Bus", "--boxes")
    assert (count(graph, "?f dso:includesType dso:Bus"), count(graph, "?b a dso:Observation")) == (2, 2)
    assert "min-score" in cli("load", "table", "x.csv", "--forget", "score", status=2).err
    cli("load", "table", "x.csv", "--forget", "min-score")
    assert count(graph, "?b a dso:WeakDetection ; dso:ofClass dso:Bus") == 2
    assert "label" in cli("load", "table", "x.csv", "--forget", "all", status=2).err


def test_predicting_for_a_loaded_table_is_a_reload_with_its_label_map(graph, tmp_path):
    model = graph.kep.train(datasets="street", method="cooccurrence")
    table = write(tmp_path / "x.csv", HEADER + "a,0,auto9\na,1,auto9\n")
    graph.load("table", table, label_map="auto9=Car")
    graph.load("detections", write(tmp_path / "xd.csv", HEADER + "a,0,car\n"), of="x")
    before = graph.store.manifest()
    found = graph.kep.predict(model, table=table, name="x", top=0)
    assert all(graph.store.manifest().graphs[name] == each for name, each in before.graphs.items())
    assert set(found["label"].str.lower()) == {"pedestrian", "bus"}


def test_appended_sequences_outlive_a_reload_and_keep_their_images(graph, tmp_path):
    for folder in ("first", "later"):
        (tmp_path / folder).mkdir()
    (tmp_path / "later" / "c0.png").touch()
    graph.load("table", write(tmp_path / "first" / "d.csv", placed(ROWS)))
    graph.load(
        "table", write(tmp_path / "later" / "e.csv", placed([("c", 0, "zamboni", 0)])), name="d", append=True
    )
    graph.load("table", write(tmp_path / "first" / "d.csv", placed(ROWS[:2])))
    (tmp_path / "deep").mkdir()
    graph.load("table", shutil.move(tmp_path / "first", tmp_path / "deep") + "/d.csv")
    assert (
        Path(graph.find(with_="zamboni", images=True)["filepath"][0]).resolve()
        == tmp_path / "later" / "c0.png"
    )
    with pytest.raises(UserError, match="1 appended sequence"):
        graph.load("table", write(tmp_path / "deep" / "first" / "d.csv", placed([*ROWS, ("c", 0, "car", 0)])))


def test_a_table_appended_to_nuscenes_keeps_its_iris(tmp_path):
    graph = scenekg.open(tmp_path / "store")
    generate(tmp_path / "data", scenes=1)
    graph.load("nuscenes", tmp_path / "data")
    graph.load("table", write(tmp_path / "street.csv", STREET), name="nuscenes", append=True)
    before = {line for line in recorded(graph) if "/a/" in line or "/sequence/a>" in line}
    graph.load("nuscenes", tmp_path / "data", every_s=4)
    assert before and before <= recorded(graph)


@pytest.mark.parametrize("other", [{"label": "bus"}, {"note": "wet"}, {"sequence": "b"}])
def test_another_dataframe_does_not_overwrite(graph, other):
    rows = pd.DataFrame({"sequence": ["a"], "frame": 0, "label": "car", "note": "dry"})
    for _ in range(2):
        graph.load("table", rows, name="mine")
    with pytest.raises(UserError, match="1 sequence loaded from a DataFrame"):
        graph.load("table", rows.assign(**other), name="mine")
    graph.load("table", rows.assign(**other), name="mine", replace=True)


def test_another_label_map_relabels_a_dataframe_and_what_was_appended(graph):
    rows = pd.DataFrame({"sequence": ["a"], "frame": 0, "label": "auto9"})
    graph.load("table", rows, name="mine")
    graph.load("table", rows.assign(sequence="b"), name="mine", append=True)
    graph.load("table", rows, name="mine", label_map="auto9=Van")
    assert graph.find(with_="Van")["sequence"].tolist() == ["a", "b"]
    store_run(graph, "mine", [("b", "0", "Bus", 0.9)])
    with pytest.raises(UserError, match="run-1: 1 prediction"):
        graph.load("table", rows, name="mine", label_map="auto9=Bus")


def test_a_file_that_shares_no_sequence_with_its_earlier_self_is_another_source(graph, tmp_path):
    with pytest.raises(UserError, match="2 sequences loaded from"):
        graph.load("table", write(tmp_path / "street.csv", HEADER + "tuesday,0,car\n"))


def test_no_index_takes_a_dataset_out_of_the_index_only_when_allowed(cli, graph):
    assert "place in the index" in cli("load", "table", "street.csv", "--no-index", status=2).err
    assert count(graph, "?f a dso:FrameScene") == 4
    cli("load", "table", "street.csv", "--no-index", "--replace")
    cli("load", "table", "street.csv")
    assert count(graph, "?f a dso:FrameScene") == 0


def test_removing_one_dataset_keeps_what_a_run_and_its_acceptance_say_of_another(cli, graph, tmp_path):
    graph.load("table", tmp_path / "street.csv", name="tue")
    subjects = [f"{BASE}{name}/frame/a/1" for name in ("street", "tue")]
    rows = pd.DataFrame({"subject": subjects, "predicate": DSO + "includesType", "object": DSO + "Van"})
    runs.stored(rows, Run(rows.assign(probability=[0.5, 0.9]), ["street", "tue"], "test", "0", 0), graph)
    graph.accept("run-1", min_probability=0.9)
    said = cli("remove", "street", status=2).err
    assert "run-1: 1 of 2 predictions" in said and "--force" in said and "accepted-1" not in said
    cli("remove", "street", "--force")
    assert not any(f"{BASE}street" in line for line in indexed(graph))
    assert count(graph, "?p a dso:Prediction") == 1
    cli("remove", "run-1")
    assert graph.find(with_="Van")["frame"].tolist() == ["1"]
    assert (
        graph.export(datasets="tue", options=ExportOptions(with_accepted=True)).presence["accepted"].sum()
        == 1
    )


def test_an_audit_is_cut_down_by_sequence(graph, tmp_path):
    findings = pd.DataFrame({"sequence": ["a", "b"], "frame": "0", "kind": ["missing", "odd"]})
    run = store_run(graph, "street", [("a", "0", "Bus", 0.9)], findings=findings)
    write(tmp_path / "street.csv", STREET.replace("bus", "van"))
    with pytest.raises(UserError, match="1 of 2 findings"):
        graph.load("table", tmp_path / "street.csv")
    graph.load("table", tmp_path / "street.csv", replace=True)
    assert graph.store.manifest().graphs[run].details["findings"] == count(graph, "?p a dso:Prediction") == 1


@pytest.mark.parametrize("how", ["remove", "reload"])
def test_a_class_stays_while_a_dataset_uses_it(graph, tmp_path, how):
    graph.load("rdf", write(tmp_path / "ext.ttl", TURTLE + TUKTUK))
    graph.load("table", write(tmp_path / "tk.csv", HEADER + "a,0,tuktuk\n"))
    if how == "remove":
        graph.remove("ext")
    else:
        graph.load("rdf", write(tmp_path / "ext.ttl", "<urn:a> <urn:b> <urn:c> ."))
    for frames in (1, 2):
        graph.load(
            "table", write(tmp_path / "tk.csv", HEADER + "a,0,tuktuk\n" + "b,0,tuktuk\n" * (frames - 1))
        )
        assert len(graph.find(with_="tuktuk")) == len(graph.find(with_="Vehicle", datasets="tk")) == frames
    assert indexed(graph) == recorded(graph)


def test_a_rule_is_replaced_only_from_its_own_file(cli, graph, tmp_path):
    rule = "CONSTRUCT {{ ?f a <urn:{}> }} {{ ?f a dso:FrameScene }}".format
    (tmp_path / "other").mkdir()
    assert "Added" in cli("rule", "add", write(tmp_path / "close.rq", rule("A"))).err
    assert "Replaced" in cli("rule", "add", write(tmp_path / "close.rq", rule("B"))).err
    said = cli("rule", "add", write(tmp_path / "other" / "close.rq", rule("C")), status=2).err
    assert str(tmp_path / "close.rq") in said and "--replace" in said
    assert count(graph, "?f a <urn:B>") == 4
    cli("rule", "add", "other/close.rq", "--replace")
    assert (count(graph, "?f a <urn:B>"), count(graph, "?f a <urn:C>")) == (0, 4)


def test_an_append_recognises_respelled_sequences_and_counts_new_frames(cli, tmp_path):
    cli("load", "table", write(tmp_path / "z.csv", HEADER + "0009,1,Car\n0010,3,Car\n"))
    append = ["--name", "z", "--append"]
    later = write(tmp_path / "z2.csv", HEADER + "9,1,Car\n0010,3,Car\n0010,4,Car\n0010,5,Car\n11,0,Car\n")
    said = cli("load", "table", later, *append).err
    assert "9 as 0009" in said and "2 new frames" in said
    assert scenekg.open().find(with_="Car")["sequence"].tolist() == ["0009", "0010", "11"]
    assert "zeros" in cli("load", "table", write(later, HEADER + "9,1,Bus\n"), *append, status=2).err


@pytest.mark.parametrize("learner", ["kep", "audit", "embed", "scenegraph"])
def test_a_run_is_refused_if_its_dataset_changed_meanwhile(tmp_path, monkeypatch, learner):
    graph, rows = scenekg.open(tmp_path / "store"), drives(8, 6, 3, 6, seed=0)
    graph.load("table", rows[:-18], name="d")
    if learner == "scenegraph":
        write_rooms(tmp_path / "rooms", 2, points_per_object=6)
        graph.load("3dssg", tmp_path / "rooms", scans=tmp_path / "rooms" / "scans", name="d", replace=True)
    predict = {
        "kep": lambda: graph.kep.predict(graph.kep.train(datasets="d", method="frequency"), datasets="d"),
        "audit": lambda: graph.kep.audit("d"),
        "embed": lambda: graph.embed.predict(
            graph.embed.train(datasets="d", dim=2, epochs=1), relation="dso:includesType", datasets="d"
        ),
        "scenegraph": lambda: graph.scenegraph.predict("geometry", datasets="d", split="all"),
    }[learner]
    writing = runs.writing

    def first(**options):
        """Have another writer load, just before the run's writer takes the lock."""
        monkeypatch.setattr(
            runs, "writing", lambda store: graph.load("table", name="d", **options) and writing(store)
        )

    if learner == "kep":
        first(path=rows[-18:], append=True)
        assert predict().attrs["run"] == "run-1"
    first(path=rows[9:], replace=True)
    with pytest.raises(UserError, match="changed d meanwhile"):
        predict()


def test_a_change_that_drops_work_without_asking_is_not_published(graph, tmp_path):
    graph.add_rule(write(tmp_path / "r.rq", "CONSTRUCT { ?f a <urn:A> } { ?f a dso:FrameScene }"))
    before = graph.store.manifest()
    with pytest.raises(AssertionError, match="street"), graph.store.write() as change:
        change.remove("street")
    assert graph.store.manifest() == before


def test_loading_a_released_stores_source_again_loses_nothing(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "formats" / "version-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    graph = scenekg.open(tmp_path / "samples" / "store")
    before, old = recorded(graph), graph.store.manifest()
    table = drives(8, 6, 3, 6, seed=0)
    table[:-18].to_csv(tmp_path / "roads.csv", index=False)
    table.iloc[::2].assign(score=[0.9, 0.8, 0.3] * 24).to_csv(tmp_path / "detector.csv", index=False)
    graph.load("table", tmp_path / "roads.csv")
    graph.load("detections", tmp_path / "detector.csv")
    new = graph.store.manifest()
    assert new.graphs.keys() >= old.graphs.keys()
    assert new.graphs["roads"].folder != old.graphs["roads"].folder
    assert {line for line in before if line.startswith(f"<{BASE}")} <= recorded(graph)
    links = graph.embed.predict(
        tmp_path / "samples" / "embedding-transe", relation="dso:includesType", datasets="roads"
    )
    assert links.attrs["run"] == "run-2"


def test_corrected_poses_outdate_only_the_detections_that_they_placed(tmp_path):
    def drive(sequence, ego_x):
        rows = pd.DataFrame({"sequence": sequence, "frame": [0, 1], "label": "car", "x": 1020, "y": 0})
        return rows.assign(ego_x=ego_x, ego_y=0, ego_yaw=0)

    graph, path = scenekg.open(tmp_path / "store"), tmp_path / "gt.csv"
    pd.concat([drive("a", 1000), drive("b", 1000)]).to_csv(path, index=False)
    graph.load("table", path)
    in_world = pd.read_csv(path).iloc[:, :5]
    graph.load("detections", in_world.assign(x=20), of="gt", name="relative")
    graph.load("detections", in_world[2:].assign(x=20), of="gt", name="world")
    graph.load("detections", in_world[:2], of="gt", name="world", append=True)
    pd.concat([drive("a", 1010), drive("b", 1010)]).to_csv(path, index=False)
    with pytest.raises(UserError, match="lose:\n  world: 2 of 4 frames of detections\nNothing"):
        graph.load("table", path)
    graph.load("table", path, replace=True)
    assert set(graph.find(datasets="world")["sequence"]) == {"b"}
    assert len(graph.find(datasets="relative")) == 4


def test_a_reload_does_not_call_the_labels_of_appended_sequences_unused(cli, tmp_path):
    write(tmp_path / "a.csv", "sequence,frame,label\na,0,car\n")
    write(tmp_path / "b.csv", "sequence,frame,label\nb,0,auto9\n")
    cli("load", "table", "a.csv")
    cli("load", "table", "b.csv", "--name", "a", "--append")
    said = cli("load", "table", "a.csv", "--label-map", "auto9=Car,typo=Bus").err
    assert "not in the data: 'typo'\n" in said
