"""What a KEP model keeps of how its training data was loaded."""

import io
import json
import random
from dataclasses import replace

import pandas as pd
import pytest

import scenekg
from scenekg import kep
from tests.servers import serving

NEW = pd.DataFrame({"sequence": "n", "frame": 0, "label": ["auto9", "cone"], "score": [0.95, 0.7]})


@pytest.fixture
def graph(cli, tmp_path):
    chance = random.Random(0)
    rows = [
        (f"s{sequence}", frame, label, chance.uniform(0.6, 1))
        for sequence in range(4)
        for frame in range(20)
        for label in ("auto9", "cone", "bus")
    ]
    table = pd.DataFrame(rows, columns=["sequence", "frame", "category", "confidence"])
    graph = scenekg.open(tmp_path / "scenekg-store")
    columns = {"label": "category", "score": "confidence"}
    graph.load("table", table, name="seen", min_score=0.9, columns=columns, label_map={"auto9": "Car"})
    graph.kep.train(datasets="seen", method="cooccurrence", out="model")
    return graph


def test_the_models_threshold_holds_wherever_it_predicts(cli, graph, tmp_path):
    """At 0.9 the cone of 0.7 is weak, and so among the predictions. At 0.5 it is reported."""
    NEW.to_csv(tmp_path / "new.csv", index=False)
    model, pairs = kep.Model.load("model"), list(zip(NEW["label"], NEW["score"], strict=True))
    body = {"detections": [{"label": label, "score": score} for label, score in pairs]}
    with serving(graph, models=[tmp_path / "model"]) as client:
        for told, right in (({}, {"cone", "bus"}), ({"min_score": 0.5}, {"bus"})):
            flags = ["--min-score", 0.5] * len(told)
            printed = cli("kep", "predict", "model", "--table", "new.csv", "--format", "csv", *flags).out
            assert set(pd.read_csv(io.StringIO(printed))["label"]) == right
            assert set(model.predict(NEW, **told)["label"]) == right
            assert {each.label for each in kep.Predictor(model, **told).step(detections=pairs)} == right
            answer = client.post("/predict/entities", json=body | told).json()
            assert {each["label"] for each in answer["predictions"]} == right


def test_a_model_that_recorded_no_threshold_uses_the_default(graph, tmp_path):
    (marker,) = (path for path in (tmp_path / "model").glob("*.json") if path.name != "model.json")
    saved = json.loads(marker.read_text())
    saved["info"] = {key: saved["info"][key] for key in ("method", "seed", "data_checksum", "truth")}
    marker.write_text(json.dumps(saved))
    assert list(kep.predict("model", table=NEW)["label"]) == ["bus"]


def test_several_thresholds_are_not_chosen_among(graph):
    graph.load("table", NEW, name="loose", min_score=0.3)
    model = graph.kep.train(datasets=["seen", "loose"], method="frequency")
    with pytest.raises(scenekg.UserError, match=r"loose: 0\.3, seen: 0\.9"):
        model.predict(NEW)
    assert len(model.predict(NEW.drop(columns="score")))
    assert kep.Predictor(model, dataset="loose").min_score == 0.3


def test_training_headers_hold_where_the_table_has_them(graph):
    right = kep.predict("model", table=NEW)
    for headers in ({"score": "confidence"}, {"score": "confidence", "label": "category"}):
        pd.testing.assert_frame_equal(kep.predict("model", table=NEW.rename(columns=headers)), right)


def test_a_new_dataset_is_loaded_as_the_model_read_it(graph):
    graph.kep.predict("model", table=NEW, name="mine")
    assert list(graph.class_counts("mine")["class"]) == ["dso:Car"]
    assert "bus" not in set(graph.kep.predict("model", labels="van7", label_map={"van7": "Bus"})["label"])


def test_a_dataset_keeps_its_own_label_map_and_threshold(cli, graph, tmp_path):
    NEW.assign(label=["coach7", "cone"]).to_csv(tmp_path / "x.csv", index=False)
    cli("load", "table", "x.csv", "--label-map", "coach7=Bus")
    before = graph.store.manifest().graphs["x"]
    outcome = cli("kep", "predict", "model", "--table", "x.csv", "--name", "x", "--format", "csv")
    assert list(pd.read_csv(io.StringIO(outcome.out))["label"]) == ["auto9"]
    assert "loaded with --min-score 0.5, and the model's data with --min-score 0.9" in outcome.err
    assert graph.store.manifest().graphs["x"] == before


def test_a_dataframes_times_and_images_are_stored_as_a_files(graph, tmp_path):
    times = pd.to_datetime(["2024-05-01 10:00", "2024-05-01 10:01"])
    rows = pd.DataFrame(
        {"sequence": "a", "frame": times, "label": ["cone", "bus"], "image": ["1.png", "2.png"]}
    )
    graph.accept("run-1", rows=graph.kep.predict("model", table=rows, name="mine").query("label == 'bus'"))
    hits = graph.find(datasets="mine", with_="Bus", images=True)
    assert list(hits["filepath"]) == [str(tmp_path / "1.png"), str(tmp_path / "2.png")]
    assert list(hits["accepted"]) == ["Bus", ""]


def test_the_licence_reaches_the_model_its_runs_and_their_acceptances(graph):
    export = graph.export(datasets="seen", triples=False)
    seen = export.info.datasets["seen"]
    licensed = {"seen": replace(seen, source=replace(seen.source, licence="CC BY-NC-SA 4.0"))}
    kep.train(replace(export, info=replace(export.info, datasets=licensed)), method="frequency", out="other")
    graph.accept("run-1", rows=graph.kep.predict("other", table=NEW, name="mine"))
    graphs = graph.store.manifest().graphs
    assert [graphs[name].licence for name in ("mine", "run-1", "accepted-1")] == [
        "",
        *["CC BY-NC-SA 4.0"] * 2,
    ]


def test_no_keep_stores_nothing(cli, graph):
    before = graph.store.manifest()
    printed = cli("kep", "predict", "model", "--dataset", "seen", "--limit", 3, "--no-keep").out
    cli("kep", "predict", "model", "--labels", "Car", "--name", "mine", "--no-keep")
    assert graph.store.manifest() == before
    assert cli("kep", "predict", "model", "--dataset", "seen", "--limit", 3).out == printed
