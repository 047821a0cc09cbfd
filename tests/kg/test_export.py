import json

import numpy as np
import pandas as pd
import pytest

from scenedata.export import Export, ExportOptions
from scenekg import UserError
from tests.small_stores import BASE, DSO, store_run


def spelled(export):
    def short(iri):
        return iri.replace(BASE, "").replace("street/", "").rpartition("#")[2]

    nodes, relations = export.nodes["iri"].map(short), export.relations["iri"].map(short)
    return {(nodes[h], relations[r], nodes[t]) for h, r, t in export.triples}


def edges(graph, relation, **options):
    export = graph.export(options=ExportOptions(**options))
    return {(head, tail) for head, name, tail in spelled(export) if name == relation}


def test_the_default_graph_is_the_stores_own_without_boxes_or_literals(graph):
    export = graph.export()
    stored = graph.query(
        """SELECT ?s ?p ?o { ?s dso:inDataset ?d ; ?p ?o FILTER(isIRI(?o))
           FILTER(?p NOT IN (dso:inDataset, dso:sequenceIncludesType)) }"""
    )
    nodes, relations = export.nodes["iri"], export.relations["iri"]
    assert [[nodes[h], relations[r], nodes[t]] for h, r, t in export.triples] == sorted(
        stored.to_numpy().tolist()
    )


def test_shapes(graph):
    classes = edges(graph, "includesType")
    assert spelled(graph.export(options=ExportOptions("bipartite"))) == {
        (f, "includesType", c) for f, c in classes
    }
    prototypes = dict(edges(graph, "type", shape="prototype"))
    assert sorted(prototypes.values()) == ["Bus", "Car", "Pedestrian"]
    assert {(frame, prototypes[p]) for frame, p in edges(graph, "includes", shape="prototype")} == classes


def test_sequences_as_scenes(graph):
    expected = {("sequence/a", "Car"), ("sequence/a", "Pedestrian"), ("sequence/b", "Bus")}
    assert edges(graph, "sequenceIncludesType", scenes="sequences") == expected
    assert len(edges(graph, "includes", scenes="sequences")) == 4
    assert (
        not graph.export(options=ExportOptions(scenes="sequences")).nodes["iri"].str.contains("/frame/").any()
    )


def test_thinning_with_per_frame_ids(graph):
    options = {"every_s": 2.0, "ids": "per-frame"}
    assert edges(graph, "occursBefore", **options) == {("frame/a/0", "frame/a/2")}
    cars = {entity for entity, name in edges(graph, "type", **options) if name == "Car"}
    assert cars == {"entity/a/c1/0", "entity/a/c1/2", "entity/a/c2/0"}
    assert len(graph.export(options=ExportOptions(**options)).presence) == 4


def test_predictions_stay_out_and_accepted_ones_come_only_when_asked(graph):
    before = graph.export()
    graph.accept(store_run(graph, "street", [("a", "1", "Bus", 0.9)]), min_probability=0.5)
    after = graph.export()
    assert after.info == before.info and np.array_equal(after.triples, before.triples)
    asked = graph.export(options=ExportOptions(with_accepted=True))
    assert spelled(asked) - spelled(before) == {("frame/a/1", "includesType", "Bus")}
    assert asked.presence.loc[asked.presence["accepted"], ["frame", "class"]].to_numpy().tolist() == [
        ["1", DSO + "Bus"]
    ]


def test_the_folder_reads_back_and_guards_other_files(graph, tmp_path):
    folder = tmp_path / "export"
    graph.export(folder)
    made = graph.export(folder)
    loaded = Export.load(folder)
    assert loaded.info == made.info and spelled(loaded) == spelled(made)
    pd.testing.assert_frame_equal(loaded.presence, made.presence)
    pd.testing.assert_frame_equal(loaded.tables["street"].frames, made.tables["street"].frames)

    (folder / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match=r"notes\.txt"):
        graph.export(folder)
    marker = json.loads((folder / "scenekg.json").read_text())
    (folder / "scenekg.json").write_text(json.dumps(marker | {"format_version": 99}))
    with pytest.raises(UserError, match="newer"):
        Export.load(folder)


def test_statistics_by_hand(cli, graph, tmp_path):
    # 6 scene types, 4 entity types, 6 includes, 5 includesType, 4 + 4 part links, 2 + 2 order links
    assert graph.stats("street").loc[0, ["triples", "entities", "relations"]].tolist() == [33, 15, 7]
    cars = graph.class_counts("street").iloc[0]
    assert cars[["class", "frames", "entities", "sightings"]].tolist() == ["dso:Car", 3, 2, 4]
    shares = graph.cooccurrence("street")
    assert (shares.loc["car", "pedestrian"], shares.loc["pedestrian", "car"]) == pytest.approx((1 / 3, 1))
    cli("stats", "street", "--plot", "figure.png")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
