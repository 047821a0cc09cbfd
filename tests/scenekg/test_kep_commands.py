import io
import json

import pandas as pd
import pytest

import scenekg
from benchmarks import kep_speed
from scenedata.errors import UserError
from scenekg import kep
from tests.kep.kep_scenes import store_of, streets

FACTS = "SELECT (COUNT(*) AS ?n) { ?frame dso:includesType ?class }"
PREDICTIONS = """SELECT ?frame ?class ?v ?why { ?p a dso:Prediction ; rdf:subject ?frame ; rdf:object ?class ;
    dso:probability ?v ; dso:reason ?why }"""
REPEATS = "ASK { ?p rdf:subject ?s ; rdf:predicate ?relation ; rdf:object ?o . ?s ?relation ?o }"


def printed(outcome):
    return pd.read_csv(io.StringIO(outcome.out), dtype={"sequence": str, "frame": str})


@pytest.fixture
def store(cli, tmp_path):
    table = streets(6, 4)
    store = store_of(tmp_path, streets=table.assign(image="cam/" + table["frame"].astype(str) + ".jpg"))
    cli("kep", "train", "--dataset", "streets", "--out", "model")
    return store


def test_predictions_are_stored_with_reasons_and_are_not_facts(cli, store):
    facts = store.query(FACTS)["n"][0]
    outcome = cli("kep", "predict", "model", "--dataset", "streets", "--format", "csv")
    found = printed(outcome)
    assert list(found.columns) == ["sequence", "frame", "label", "probability"]
    assert "run-1" in outcome.err
    assert sorted(store.query(PREDICTIONS)["v"]) == pytest.approx(sorted(found["probability"]), abs=1e-4)
    assert store.query(FACTS)["n"][0] == facts
    assert not store.query(REPEATS)["answer"][0]


def test_accepted_predictions_are_not_repeated_nor_learnt_unless_asked(cli, store):
    def run(**options):
        return kep.predict(kep.train(datasets="streets", store=store, **options), labels="Car", top=0)

    before, scores = run(), kep.evaluate(datasets="streets", store=store, methods="frequency")
    first = kep.predict("model", datasets="streets", store=store, top=1)
    store.accept(first.attrs["run"], min_probability=0)
    again = kep.predict("model", datasets="streets", store=store, top=0)
    assert again.merge(first, on=["sequence", "frame", "label"]).empty
    pd.testing.assert_frame_equal(run(), before)
    assert not run(with_accepted=True).equals(before)
    outcome = cli(
        "kep",
        "evaluate",
        "--dataset",
        "streets",
        "--method",
        "frequency",
        "--with-accepted",
        "--format",
        "csv",
    )
    assert list(printed(outcome)["hidden"]) == list(scores["hidden"])


def test_a_table_or_labels_are_stored_only_under_a_name(cli, store, tmp_path):
    (tmp_path / "new.csv").write_text("clip,frame,label\n007,01,car\n007,02,\n")
    table = ["kep", "predict", "model", "--table", "new.csv", "--columns", "sequence=clip", "--format", "csv"]
    found = printed(cli(*table, "--top", "1"))
    assert found[["sequence", "frame"]].to_numpy().tolist() == [["007", "01"], ["007", "02"]]
    assert json.loads(cli("kep", "predict", "model", "--labels", "Car", "--explain", "--format", "json").out)[
        0
    ]["reason"]
    assert store.query(PREDICTIONS).empty
    cli(*table, "--top", "1", "--name", "mine")
    cli("kep", "predict", "model", "--labels", "Car=3,Cone", "--name", "one")
    assert sorted(store.datasets()) == ["mine", "one", "streets"]
    assert len(store.query(PREDICTIONS)) == 2 + 3
    assert len(store.query("SELECT * { ?p rdf:subject/dso:inDataset/rdfs:label 'mine' }")) == 2


def test_images_and_several_datasets(cli, store, tmp_path):
    found = printed(
        cli("kep", "predict", "model", "--dataset", "streets", "--limit", "2", "--images", "--format", "csv")
    )
    assert list(found["filepath"]) == [str(tmp_path / f"cam/{frame}.jpg") for frame in found["frame"]]
    store_of(tmp_path, other=streets(2, 4))
    found = kep.predict("model", datasets=["streets", "other"], store=store, limit=40)
    assert set(found["dataset"]) == {"streets", "other"}
    assert found["probability"].is_monotonic_decreasing


def test_evaluate_and_audit_print_tables(cli, store):
    outcome = cli("kep", "evaluate", "--dataset", "streets", "--folds", "2", "--plot", "calibration.svg")
    assert outcome.out.split()[:4] == ["setting", "method", "hidden", "hits@1"]
    assert "lone: best against the best baseline" in outcome.err
    outcome = cli("audit", "streets", "--limit", "2", "--format", "csv")
    assert len(printed(outcome)) == 2
    assert "Stored as run-1" in outcome.err
    assert cli("audit", "streets", "--limit", "2", "--format", "csv", "--no-keep").out == outcome.out
    assert "run-2" not in list(store.stats()["name"])


def test_the_papers_protocol_and_its_models(cli, store):
    options = ["--dataset", "streets", "--dim", "4", "--epochs", "1"]
    scores = printed(cli("kep", "evaluate", "--protocol", "paper", *options, "--format", "csv"))
    assert {"hole", "frequency"} <= set(scores["method"])
    cli("embed", "train", *options, "--out", "embedding")
    found = printed(
        cli("kep", "predict", "embedding", "--dataset", "streets", "--top", "1", "--format", "csv")
    )
    assert list(found.columns) == ["sequence", "frame", "label", "probability"]
    assert len(store.query("SELECT * { ?p a dso:Prediction }")) == len(found) > 0
    assert "kep train --method hole" in cli("kep", "predict", "embedding", "--labels", "Car", status=2).err


def test_mistakes_are_one_message_and_change_nothing(cli, store, tmp_path):
    store_of(tmp_path, one=streets(1, prefix="x"), three=streets(3, 4))
    (tmp_path / "odd.csv").write_text("sequence,frame,label\n1,1,Unicorn\n")
    before = store.stats()
    mistakes = {
        "kep train --dataset street --out m": "Did you mean 'streets'",
        "kep train --dataset streets --method logistik --out m": "Did you mean 'logistic'",
        "kep train --dataset streets --out odd.csv": "is not a scenekg KEP model",
        "kep train --dataset one --out m": "Too few sequences",
        "kep train --dataset streets --truth one --out m": "annotates none of the detector's frames",
        "kep train --dataset streets --truth streets --out m": "name the detector's dataset",
        "kep evaluate --dataset three": "5 folds need at least 5, and three has 3",
        "kep evaluate --dataset streets --runs 3": "--runs goes with --protocol paper",
        "kep evaluate --dataset streets --plot plot.txt": "picture's ending",
        "kep evaluate --dataset streets --model model": "never scored on its own sequences",
        "kep evaluate --dataset three --truth streets --folds 2 --method decay": "misses nothing",
        "kep predict absent --labels Car": "absent does not exist",
        "kep predict model": "Name the frames",
        "kep predict model --labels Car --dataset streets": "Name the frames",
        "kep predict model --labels ,": "names no label",
        "kep predict model --labels Car --images": "these have none",
        "kep predict model --table odd.csv --name odd": "knows none of the labels",
        "kep predict model --table absent.csv": "absent.csv",
        "audit absent": "absent",
    }
    for command, message in mistakes.items():
        assert message in cli(*command.split(), status=2).err, command
    pd.testing.assert_frame_equal(store.stats(), before)
    (tmp_path / "model/weights.safetensors").write_bytes(b"cut off")
    assert "is damaged" in cli("kep", "predict", "model", "--labels", "Car", status=2).err


def test_the_speed_benchmark_runs(tmp_path, capsys):
    streets(6, 4).to_csv(tmp_path / "counts.csv", index=False)
    kep_speed.run(tmp_path / "counts.csv", copies=[1], classes=25, sequences=3)
    assert capsys.readouterr().out.count("one streamed frame") == 2


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_named_table_is_stored_as_load_stores_it(store, tmp_path, in_memory):
    rows = pd.DataFrame(
        {"clip": "a", "frame": pd.to_datetime(["2024-05-01", "2024-05-02"]), "image": "a.jpg"}
    )
    rows = rows.assign(label=["Car", "Cone"], score=[0.9, 0.4])
    rows.to_csv(tmp_path / "new.csv", index=False)
    table, options = rows if in_memory else "new.csv", {"columns": {"sequence": "clip"}, "min_score": 0.3}
    found = store.kep.predict("model", table=table, name="mine", top=1, **options)
    other = scenekg.open(tmp_path / "other")
    other.load("table", table, name="mine", **options)
    assert store.store.manifest().graphs["mine"].checksum == other.store.manifest().graphs["mine"].checksum
    assert found.attrs["run"] == "run-1"
    stored = store.query("SELECT * { ?p rdf:subject/rdfs:label ?frame ; dso:probability ?v } ORDER BY ?frame")
    assert list(stored["frame"]) == list(found["frame"])
    assert list(stored["v"]) == pytest.approx(list(found["probability"]), abs=1e-4)
    with pytest.raises(UserError, match="would lose:\n  streets: 6 sequences loaded from"):
        store.kep.predict("model", labels="Car", name="streets")
    store.kep.predict("model", labels="Car", name="streets", replace=True)
    assert len(store.export(datasets="streets", triples=False).tables["streets"].frames) == 1


def test_messages_spell_options_as_their_caller_does(cli, store):
    with pytest.raises(UserError, match="min_score= goes with table="):
        kep.predict("model", labels="Car", min_score=0)
    outcome = cli("kep", "predict", "model", "--labels", "Car", "--min-score", "0", status=2)
    assert "--min-score goes with --table" in outcome.err
