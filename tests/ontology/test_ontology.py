import csv
import shutil
import subprocess
import sys
from collections import Counter

import pytest
import rdflib
from rdflib import OWL, RDF, RDFS

import ontology
from scenedata.labels import LabelResolver
from scenedata.names import DSO, PREFIXES, SSG

needs_java = pytest.mark.skipif(shutil.which("java") is None, reason="the reasoner needs Java")
DECLARATIONS = (OWL.Class, OWL.ObjectProperty, OWL.DatatypeProperty, OWL.AnnotationProperty)


@pytest.fixture(scope="module")
def graph():
    whole = rdflib.Graph()
    for path in ontology.files():
        whole.parse(path)
    return whole


def declared(graph):
    return {term for kind in DECLARATIONS for term in graph.subjects(RDF.type, kind)}


def ancestors(iri):
    classes = ontology.entity_classes()
    return {iri}.union(*(ancestors(parent) for parent in classes[iri].parents if parent in classes))


def test_every_term_has_one_label_and_one_definition(graph):
    terms = declared(graph)
    assert len(terms) > 200
    for term in terms:
        assert [len(list(graph.objects(term, key))) for key in (RDFS.label, RDFS.comment)] == [1, 1], term


def test_the_axioms_and_shapes_use_only_declared_terms(graph):
    whole = rdflib.Graph() + graph
    for path in ontology.shape_files():
        whole.parse(path)
    used = {term for triple in whole for term in triple if isinstance(term, rdflib.URIRef)}
    assert {term for term in used if str(term).startswith((DSO, SSG))} <= declared(graph)


def test_the_namespaces_agree_with_the_rest_of_the_project():
    assert ontology.classes.NAMESPACES.items() <= PREFIXES.items()


@pytest.mark.parametrize("vocabulary", ontology.vocabularies())
def test_no_two_labels_of_a_dataset_share_a_class(vocabulary):
    table = ontology.label_table(vocabulary)
    assert set(table.values()) <= set(ontology.entity_classes())
    shared = [iri for iri, labels in Counter(table.values()).items() if labels > 1]
    # KITTI's readme and its files spell one label differently.
    assert shared == ([DSO + "SittingPerson"] if vocabulary == "kitti" else [])


def test_each_table_has_all_the_labels_that_its_publisher_lists():
    objects_and_events = {"nuscenes": 32 + 8 + 2, "lyft": 9 + 18, "pandaset": 42 + 11, "av2": 30, "kitti": 9}
    assert {name: len(ontology.label_table(name)) for name in objects_and_events} == objects_and_events
    assert ontology.label_table("table") == {}


def test_the_hierarchy_that_queries_rely_on():
    nuscenes = ontology.label_table("nuscenes")
    on_foot = {label for label, iri in nuscenes.items() if DSO + "Pedestrian" in ancestors(iri)}
    assert on_foot == {label for label in nuscenes if label.startswith("human.pedestrian.")}
    assert DSO + "Car" not in ancestors(DSO + "Van")
    assert not {DSO + "Pedestrian", DSO + "Bicycle"} & ancestors(DSO + "Cyclist")
    assert DSO + "Scenery" in ancestors(ontology.label_table("pandaset")["Vegetation"])
    kinds = [ontology.entity_classes()[DSO + name].kind for name in ("Car", "Cycling", "Rain", "MapFeature")]
    assert kinds == ["object", "event", "condition", "map_feature"]


def test_each_detection_name_covers_the_nuscenes_categories_that_it_merges():
    detections, nuscenes = map(ontology.label_table, ("nuscenes-detections", "nuscenes"))
    merged = {"bus": "vehicle.bus.bendy", "pedestrian": "human.pedestrian.police_officer"}
    merged |= {"traffic_cone": "movable_object.trafficcone", "barrier": "movable_object.barrier"}
    merged |= {"construction_vehicle": "vehicle.construction", "trailer": "vehicle.trailer"}
    for name, category in merged.items():
        assert detections[name] in ancestors(nuscenes[category])


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("CAR", "Car"),
        ("regular vehicle", "Car"),
        ("Traffic-Cone", "Cone"),
        ("cones", "Cone"),
        ("person", "Pedestrian"),
        ("Person_sitting", "SittingPerson"),
        ("child", "Child"),
        ("bicycle", "Bicycle"),
    ],
)
def test_known_labels(label, name):
    assert LabelResolver(ontology.known_labels()).get(label) == DSO + name


def test_indoors_the_indoor_meaning_wins():
    known = LabelResolver(ontology.known_labels(indoor=True))
    assert all(known.get(label).startswith(SSG) for label in ontology.label_table("3dssg"))
    assert LabelResolver(ontology.known_labels()).get("object") == DSO + "Object"


@pytest.mark.parametrize("name", ["pandaset-counts", "bdd100k-val-counts", "kitti-rrc-detections"])
def test_real_tables_resolve_to_one_class_a_label(real_data, name):
    with (real_data / "tables" / f"{name}.csv").open() as lines:
        labels = {row["label"] for row in csv.DictReader(lines)} - {""}
    assert len({LabelResolver(ontology.known_labels()).get(label) for label in labels}) == len(labels)


def test_importing_it_loads_no_heavy_library():
    code = "import ontology, sys; print(*{'pandas', 'rdflib', 'pyoxigraph'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def classified(graph, folder):
    import owlready2

    graph.serialize(folder / "all.owl", format="xml")
    world = owlready2.World()
    world.get_ontology((folder / "all.owl").as_uri()).load()
    owlready2.sync_reasoner_hermit(world, debug=0)
    return world


@needs_java
def test_the_reasoner_finds_it_consistent_and_every_class_satisfiable(graph, tmp_path):
    world = classified(graph, tmp_path)
    assert world[DSO + "Vehicle"] in world[DSO + "PickupTruck"].ancestors()
    assert list(world.inconsistent_classes()) == []


@needs_java
def test_the_reasoner_finds_a_planted_contradiction(graph, tmp_path):
    import owlready2

    planted = rdflib.Graph().parse(data=f"<urn:x> a <{DSO}PickupTruck>, <{DSO}Child> .", format="turtle")
    with pytest.raises(owlready2.OwlReadyInconsistentOntologyError):
        classified(graph + planted, tmp_path)
