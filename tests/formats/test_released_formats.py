"""What a release wrote opens in every later one, whole."""

import json
import tarfile
from pathlib import Path

import pytest

import scenekg
from kg.store.manifest import FORMAT_VERSION
from tests.formats.samples import answers
from tests.small_stores import STREET, count, write


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_its_store_exports_and_models_answer_as_they_did(version, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"version-{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "samples"
    expected, found = json.loads((folder / "answers.json").read_text()), answers(folder)
    for name, values in expected.items():
        assert any(values), name
        assert found[name] == pytest.approx(values, abs=1e-4), name

    graph = scenekg.open(folder / "store")
    graph.load("table", write(tmp_path / "street.csv", STREET), name="roads", append=True)
    assert count(graph, "?frame a dso:FrameScene") == expected["dso:FrameScene"][0] + 4
