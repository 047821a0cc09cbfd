"""`--images` and `--sheet`, with synthetic pictures."""

import json

import pandas as pd
import pytest
from PIL import Image

import scenekg
from scenedata.tables import SceneTables, Source
from scenekg.pictures.images import with_images
from tests.small_stores import write

SHOTS = """sequence,frame,label,camera,image
a,0,car,front,img/red.png
a,0,car,rear,img/blue.png
a,1,bus,front,img/absent.png
a,2,car,,
"""


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "img").mkdir()
    for colour in ("red", "blue"):
        Image.new("RGB", (160, 90), colour).save(tmp_path / "img" / f"{colour}.png")
    store = scenekg.open(tmp_path / "scenekg-store")
    store.load("table", write(tmp_path / "shots.csv", SHOTS))
    return store


def test_a_hit_has_a_row_for_each_camera(graph, cli, tmp_path):
    outcome = cli("find", "--with", "Car", "--images", "--format", "json")
    assert [(row["frame"], row["camera"], row["filepath"]) for row in json.loads(outcome.out)] == [
        ("0", "front", str(tmp_path / "img" / "red.png")),
        ("0", "rear", str(tmp_path / "img" / "blue.png")),
    ]
    assert "Left out 1 of 2 rows" in outcome.err
    assert graph.find(images=True, cameras="front")["frame"].tolist() == ["0", "1"]
    assert list(graph.find(with_="Tram", images=True)) == [
        "dataset",
        "sequence",
        "frame",
        "camera",
        "filepath",
    ]
    assert "Did you mean 'front'?" in cli("find", "--images", "--camera", "frnt", status=2).err


def test_media_root_relocates_the_images(graph, cli, tmp_path):
    for root in ("moved", "shots=moved"):
        outcome = cli("find", "--with", "Bus", "--images", "--media-root", root, "--format", "csv")
        assert outcome.out.split()[1] == f"shots,a,1,front,{tmp_path}/moved/img/absent.png"
        assert "does not exist" in outcome.err
    assert "Did you mean 'shots'?" in cli("find", "--images", "--media-root", "shot=x", status=2).err


def test_rows_keep_their_order_and_paths_outside_the_root_stay():
    paths = ["/old/a.png", "b.png", "/elsewhere/c.png", "s3://bucket/d.png"]
    images = pd.DataFrame({"sequence": "s", "frame": list("0123"), "camera": "front", "path": paths})
    rows = pd.DataFrame({"sequence": "s", "frame": list("32100"), "rank": range(5)})
    found = with_images(rows, {"d": SceneTables.of(Source(media_root="/old"), images=images)}, {"d": "/new"})
    assert found["rank"].tolist() == [0, 1, 2, 3, 4]
    assert found["filepath"].tolist() == [paths[3], paths[2], "/new/b.png", "/new/a.png", "/new/a.png"]


def test_the_sheet_shows_each_image_in_order(graph, cli, tmp_path):
    outcome = cli("find", "--sheet", "hits.png", "--format", "csv")
    assert outcome.out.split()[0] == "dataset,sequence,frame"
    assert "1 of the sheet's 3 images could not be read" in outcome.err
    with Image.open(tmp_path / "hits.png") as sheet:
        colours = [sheet.getpixel((sheet.width * sixth // 6, 20)) for sixth in (1, 3, 5)]
    assert colours == [(255, 0, 0), (0, 0, 255), (245, 245, 245)]


def test_no_sheet_is_written_without_a_picture(graph, cli, tmp_path):
    assert "--media-root" in cli("find", "--with", "Bus", "--sheet", "hits.png", status=2).err
    assert "is not written" in cli("find", "--with", "Tram", "--sheet", "hits.png").err
    assert not (tmp_path / "hits.png").exists()
