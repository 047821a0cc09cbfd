import pandas as pd
import pytest
from PIL import Image

import scenekg
from tests.servers import FORMULA, SCRIPT, serving
from tests.small_stores import store_run

FRAMES = 12


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    """Six drives with awkward names. Each has a car and a FORMULA, which frames 5 and 6 of the first lack.

    Only read it. It has three runs, the last an audit; its model is the folder `kep` beside it.
    """
    folder = tmp_path_factory.mktemp("town")
    (folder / "media").mkdir(parents=True)
    Image.new("RGB", (32, 18), "teal").save(folder / "media" / "front.png")
    rows = [
        (name, frame, label, label, 4.0 + 9 * place, 2.0, 49 + frame / 1e4, 8.4, "front.png")
        for number, name in enumerate([FORMULA, SCRIPT, "a/b?c#d", "..", "007", "plain"])
        for frame in range(FRAMES)
        for place, label in enumerate(["car", FORMULA, *[["cone", SCRIPT], ["bus"]][number % 2]])
        if not (number == 0 and label == FORMULA and frame in (5, 6))
    ]
    table = pd.DataFrame(rows, columns=["sequence", "frame", "label", "id", "x", "y", "lat", "lon", "image"])
    table.to_csv(folder / "media" / "town.csv", index=False)
    graph = scenekg.open(folder / "store")
    graph.load("table", folder / "media" / "town.csv")
    scenekg.kep.train(datasets="town", store=graph, out=folder / "kep")
    store_run(graph, "town", [("plain", "1", "Truck", 0.75), ("plain", "2", "Dog", 0.25)])
    scenekg.kep.predict(folder / "kep", datasets="town", store=graph, top=1)
    scenekg.kep.audit("town", store=graph)
    return graph


@pytest.fixture(scope="module")
def client(town):
    with serving(town, models=[town.path.parent / "kep", "geometry"]) as connected:
        yield connected
