"""What a dataset never records is left out and counted, and is not taken to be absent."""

import re

import pandas as pd
import pytest

import scenekg
from kg.load import statement
from kg.store import terms
from scenekg import kep
from tests import driving_files as files
from tests.small_stores import store_run, write

YARD = "sequence,frame,label,x,y\ny,0,car,3,0\ny,1,pedestrian,3,0\ny,2,,,\n"
SCHOOL = """<osm version="0.6"><bounds minlat="47.9" minlon="10.9" maxlat="48.1" maxlon="11.1"/>
<node id="1" lat="47.999" lon="11"/><node id="2" lat="48.003" lon="11"/>
<node id="3" lat="48.001" lon="11.0001"><tag k="amenity" v="school"/></node>
<way id="4"><nd ref="1"/><nd ref="2"/><tag k="highway" v="residential"/></way></osm>"""


def hits(graph, dataset, **options):
    return " ".join(row.sequence + row.frame for row in graph.find(datasets=dataset, **options).itertuples())


def load_all(folder):
    graph = scenekg.open(folder / "store")
    files.kitti(folder / "kitti", "0000")
    files.kitti(folder / "kitti", "0001").unlink()  # as in the test split
    graph.load("kitti", folder / "kitti")
    graph.load("kitti", folder / "kitti", name="merged", label_map={"Van": "Car"}, boxes=False)
    graph.load("nuscenes", files.nuscenes(folder / "nuscenes"))
    bare = files.nuscenes(folder / "bare")
    files.edit_json(
        bare / "sample_annotation.json", lambda rows: [r.update(attribute_tokens=[]) for r in rows]
    )
    graph.load("nuscenes", bare, name="bare")
    box = files.map_box(detection_name="car", detection_score=0.9, sample_token="f0")
    results = files.write_json(folder / "lidar.json", {"meta": {}, "results": {"f0": [box], "f1": []}})
    graph.load("detections", results, of="nuscenes", name="lidar")
    camera = pd.DataFrame({"sequence": "0000", "frame": ["0", "1"], "label": ["Car", ""]})
    graph.load("detections", camera, of="kitti", name="camera")
    graph.load("table", write(folder / "yard.csv", YARD))
    graph.load(
        "table",
        pd.DataFrame({"sequence": "w", "frame": [0, 1, 2], "label": "car"}).assign(
            weather=["Rainy", "clear", ""]
        ),
        name="wet",
    )
    return graph


@pytest.fixture(scope="module", params=["loaded", "dumped", "without a statement"])
def graph(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("coverage")
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "without a statement":  # as the first release wrote stores
            patch.setattr(statement, "stated", lambda *_, **__: terms.concat([]))
        graph = load_all(folder)
    if request.param == "dumped":
        graph.dump(folder / "all.nt")
        graph = scenekg.open(folder / "copy")
        graph.load("rdf", folder / "all.nt")
    return graph


@pytest.mark.parametrize(
    ("dataset", "without", "found", "left_out"),
    [
        ("kitti", "Van", 3, 3),
        ("kitti", "Human", 3, 3),
        ("kitti", "Vehicle", 0, 3),
        *(("kitti", name, 0, 6) for name in ("Bus", "Parked", "Rain", "Child", "Pillow", "Bus:min=2")),
        ("merged", "Van", 0, 6),
        ("merged", "Car:within=5,min=2", 0, 6),
        *(("nuscenes", name, 3, 0) for name in ("Moving", "Rain", "Child", "Cyclist", "Motorcyclist")),
        *(("nuscenes", name, 0, 3) for name in ("Snow", "Vegetation", "Tram")),
        ("bare", "Parked", 0, 3),
        ("bare", "Rain", 3, 0),
        ("lidar", "Bus", 2, 0),
        ("lidar", "Animal", 0, 2),
        ("camera", "Car", 1, 0),
        ("camera", "Pedestrian", 0, 2),
        ("yard", "Bus", 3, 0),
        *(("yard", name, 0, 3) for name in ("Child", "Moving", "Rain", "Pillow")),
        ("wet", "Rain", 1, 1),
    ],
)
def test_only_frames_that_can_tell_lack_a_class(graph, caplog, dataset, without, found, left_out):
    assert len(graph.find(datasets=dataset, without=without)) == found
    assert max(map(int, re.findall(r"Left out (\d+) frames", caplog.text)), default=0) == left_out


def test_no_hits_is_told_from_cannot_tell_and_from_a_tables_absent_class(graph, caplog):
    assert graph.find(with_="Bus").empty
    assert "Left out 12 frames whose labels cannot tell of Bus: kitti: 6 of 6, merged: 6 of 6." in caplog.text
    assert "Bus never occurs in wet, yard, so it counts as absent there." in caplog.text
    assert hits(graph, "wet", with_="Rain") == "w0"


def test_named_queries_count_only_what_can_speak(graph, caplog):
    light = graph.query("light-coverage", {"class": "Van", "dataset": "kitti,merged"})
    assert light[["dataset", "frames"]].to_numpy().tolist() == [["kitti", 6], ["merged", 6]]
    assert light["with_class"].isna().tolist() == [False, True]
    assert (
        "Left out 3 sequences whose labels cannot tell of Van: kitti: 1 of 2, merged: 2 of 2." in caplog.text
    )
    lacking = graph.query("only-in", {"dataset": "nuscenes", "class": "Event"})
    assert lacking.empty  # nobody else labels Parked, and `bare` has the night too
    assert "Not compared with bare, which does not label them: Parked." in caplog.text
    assert set(graph.query("only-in", {"dataset": "yard", "other": "kitti"})["class"].str[-10:]) == {
        "Pedestrian"
    }
    graph.query("seen-with", {"class": "Car"})
    assert "Not counted in kitti, which does not label them: Night, Parked." in caplog.text


@pytest.fixture
def kitti(tmp_path):
    graph = scenekg.open(tmp_path / "store")
    graph.load("kitti", files.kitti(tmp_path / "kitti"))
    return graph


def test_an_appended_table_speaks_only_for_itself(kitti, caplog):
    kitti.load(
        "table",
        pd.DataFrame({"sequence": "t", "frame": [0, 1], "label": ["bus", "Car"]}),
        name="kitti",
        append=True,
    )
    assert hits(kitti, "kitti", without="Bus") == "t1"
    assert "cannot tell of Bus: kitti: 3 of 5." in caplog.text
    assert hits(kitti, "kitti", without="Dog") == "t0 t1"
    assert kitti.query("class-leaves", {"class": "Bus"})["frame"].tolist() == ["1"]


def test_a_guess_is_a_hit_but_makes_no_other_frame_speak(kitti, caplog):
    run = store_run(kitti, "kitti", [("0000", "1", "Bus", 0.9), ("0000", "1", "Van", 0.9)])
    assert hits(kitti, "kitti", with_="Bus", with_predicted=0.5) == "00001"
    kitti.accept(run, min_probability=0.5)
    caplog.clear()
    assert hits(kitti, "kitti", with_="Bus") == "00001"
    assert "cannot tell of Bus: kitti: 2 of 3." in caplog.text
    assert hits(kitti, "kitti", without="Bus") == ""
    assert kitti.query("class-leaves", {"class": "Bus"}).empty
    assert hits(kitti, "kitti", without="Van:within=5") == "00000 00002"
    assert "whose Van has no position: kitti: 1 of 3." in caplog.text


def test_a_row_with_a_count_is_that_many_objects(tmp_path):
    graph = scenekg.open(tmp_path / "store")
    text = "sequence,frame,label,count,x,y\n"
    text += "a,0,adult,4,2,0\na,0,adult,1,4,0\na,1,adult,4,2,0\na,1,adult,3,40,0\n"
    graph.load("table", write(tmp_path / "crowd.csv", text))
    graph.load(
        "detections",
        write(tmp_path / "d.csv", "sequence,frame,label,x,y\na,0,adult,4.5,0\na,1,adult,2,0\n"),
        of="crowd",
    )
    assert hits(graph, "crowd", with_="Pedestrian:within=10,min=5") == "a0"
    assert hits(graph, "crowd", without="Pedestrian:within=10,min=5") == "a1"
    assert hits(graph, "d", missed="Pedestrian:min=4") == "a0"


def test_a_map_tells_only_as_far_as_it_was_read(tmp_path, caplog):
    graph = scenekg.open(tmp_path / "store")
    drive = pd.DataFrame({"sequence": "a", "frame": [0, 1], "label": "car", "lat": [48, 48.001], "lon": 11})
    for name in ("drive", "other"):
        graph.load("table", drive, name=name)
        graph.enrich(name, osm=write(tmp_path / "map.osm", SCHOOL))
    assert hits(graph, "drive", near="School:within=200") == "a1"
    assert (
        "out to 200 m (see `scenekg enrich --radius 200`, or a wider extract): drive: 1 of 2." in caplog.text
    )
    graph.enrich(
        "drive", radius_m=200, tags=write(tmp_path / "tags.csv", "key,value,class\namenity,school,Academy\n")
    )
    assert hits(graph, "drive", near="Academy:within=200") == "a0 a1"
    assert hits(graph, "other", without="Academy") == ""
    assert "read without a tag for Academy: other: 2 of 2." in caplog.text


def test_an_audit_misses_nothing_that_is_not_labelled(tmp_path):
    graph = scenekg.open(tmp_path / "store")
    for number in range(3):
        labels = files.kitti(tmp_path / "kitti", f"000{number}")
    labels.unlink()
    graph.load("kitti", tmp_path / "kitti")
    rows = [
        (f"t{number}", frame, label) for number in range(20) for frame in range(3) for label in ("Car", "bus")
    ]
    table = pd.DataFrame(rows, columns=["sequence", "frame", "label"])
    graph.load("table", table, name="kitti", append=True)
    assert "missing" not in set(kep.audit("kitti", data=graph.export(triples=False))["kind"])
    # In one table, the same frames do lack a bus.
    cars = pd.DataFrame(
        [(f"000{number}", frame, "Car") for number in range(2) for frame in range(3)], columns=table.columns
    )
    graph.load("table", pd.concat([table, cars]), name="plain")
    found = kep.audit("plain", data=graph.export(datasets="plain", triples=False))
    assert set(found.loc[found["kind"] == "missing", "sequence"]) == {"0000", "0001"}
