import pandas as pd
import pytest

import ontology
from kg.enrich.tag_table import no_user_tags, read_user_tags, tag_table
from scenedata.errors import UserError
from scenedata.export import ExportOptions
from tests.small_maps import drives, map_classes, town


def test_the_built_in_table_and_the_ontology_agree():
    table = tag_table(no_user_tags(), ontology.entity_classes(), "urn:base/")
    leaves = set(table.classes) - {parent for each in table.classes.values() for parent in each.parents}
    assert leaves <= set(table.rows["class"]) <= set(table.classes)


def test_a_users_table_adds_replaces_and_switches_off_and_is_kept(cli, tmp_path):
    graph = drives(tmp_path, a=[(0, 2)])
    town().save(tmp_path / "town.osm")
    (tmp_path / "tags.csv").write_text(
        "Key;Value;Class;Parent\namenity;cafe;Coffee shop;\nbuilding;*;none;\n"
        "highway;primary;Avenue;Road\namenity;school;kindergarten;\namenity;caffe;Coffee shop;\n"
    )
    cli("enrich", "drive", "--osm", "town.osm")
    messages = cli("enrich", "drive", "--tags", "tags.csv").err
    assert "'Coffee shop' is a new class" in messages and "'amenity=caffe'" in messages
    assert map_classes(graph) == {"a0": ["Avenue", "Coffee shop", "kindergarten", "parking lane"]}
    assert "unchanged" in cli("enrich", "drive", "--osm", "town.osm").err
    assert "unchanged" in cli("enrich", "drive", "--osm", "town.osm", "--tags", "tags.csv").err
    assert len(graph.find(near=["Coffee shop"])) == 1
    classes = graph.export(options=ExportOptions(with_osm=True)).classes.set_index("label")
    assert classes.loc["Coffee shop", "kind"] == "map_feature"
    assert graph.validate().empty


@pytest.mark.parametrize("rows", ["", "highway,path,Trail,\nhighway,footway,Trail,Road\n"])
def test_a_parent_needs_stating_only_once(tmp_path, rows):
    (tmp_path / "tags.csv").write_text(f"key,value,class,parent\n{rows}")
    own = read_user_tags(tmp_path / "tags.csv", ontology.entity_classes(), "urn:base/")
    assert list(own["parent"]) == ["https://w3id.org/scenekg/dso#Road"] * rows.count("\n")


def test_a_dataframe_of_tags_is_read_as_its_file_is(tmp_path):
    tags = pd.DataFrame(
        {"key": "amenity", "value": ["cafe", "bar", "school"], "class": ["Café", "CAFÉ", "None"]}
    )
    tags.to_csv(tmp_path / "tags.csv", index=False)
    read = [
        read_user_tags(each, ontology.entity_classes(), "urn:b/") for each in (tags, tmp_path / "tags.csv")
    ]
    pd.testing.assert_frame_equal(*read)
    assert list(read[0]["class"]) == ["urn:b/map-class/Caf%C3%A9", "urn:b/map-class/Caf%C3%A9", ""]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("amenity,,Cafe,", "value is empty"),
        ("amenity,cafe,,", "class is empty"),
        ("amenity=cafe,yes,Cafe,", "holds an ="),
        ("barrier,bollard,Bollard,", "not a map feature"),
        ("amenity,cafe,Cafe,Vehicle", "parent 'Vehicle'"),
        ("amenity,cafe,Shop,Park", "second parent"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    (tmp_path / "tags.csv").write_text(f"key,value,class,parent\nshop,*,Shop,Building\n{row}\n")
    with pytest.raises(UserError, match=f"line 3: .*{cause}"):
        read_user_tags(tmp_path / "tags.csv", ontology.entity_classes(), "urn:base/")
