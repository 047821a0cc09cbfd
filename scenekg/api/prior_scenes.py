"""The sub-scenes that a prior learns from, selected from the store by SPARQL."""

from collections.abc import Sequence

import pandas as pd
from pyoxigraph import Literal

import queries
from kg.runs.accepted import only_accepted
from kg.search.scope import report_unindexed
from kg.store.local import Store
from scenedata.errors import UserError, unknown
from scenedata.names import TYPE
from scenedata.runs import joined_licences
from scenegraph.data.scenes import ROLES, Scenes
from scenekg.api.queryable import Queryable


class _LocalGraph(Queryable):
    """Queries and exports on a local store."""

    def __init__(self, store: Store) -> None:
        self.store = store


def training_scenes(store: Store, datasets: Sequence[str], query: str | None = None) -> Scenes:
    """The sub-scenes of ``datasets`` outside the validation split, with every triplet that the store holds.

    With ``query``, only the triplets that it selects, and only the sub-scenes that have one. What is in the
    store only because a prediction was accepted is left out in any case. Datasets outside the index give
    the triplets that they were loaded with.
    """
    graph = _LocalGraph(store)
    for name in datasets:
        if name not in (known := graph.datasets()):
            raise unknown("dataset", name, known)
    manifest = store.manifest()
    if not all(manifest.graphs[name].indexed for name in datasets):
        if query is not None:
            report_unindexed(manifest, datasets)
        return Scenes.from_export(graph.export(datasets=datasets, triples=False)).in_split("train")
    names = " ".join(str(Literal(name)) for name in datasets)
    objects = graph.query(f"{queries.text('indoor/objects')}VALUES ?dataset {{ {names} }}")
    if objects.empty:
        raise UserError(
            f"{', '.join(datasets)}: no indoor sub-scene outside the validation split to learn from."
        )
    triplets = graph.query(queries.text("indoor/triplets") if query is None else query)
    if absent := [role for role in ROLES if role not in triplets]:
        raise UserError(f"The query must select ?subject, ?predicate and ?object; it lacks ?{absent[0]}.")
    accepted = store.read(only_accepted)
    triplets = triplets[ROLES].astype("str")
    triplets = triplets[~pd.MultiIndex.from_frame(triplets).isin(accepted)]
    types = pd.MultiIndex.from_frame(objects.assign(type=TYPE)[["iri", "type", "class"]])
    objects = objects[~types.isin(accepted)]

    classes = dict(graph.query(queries.text("indoor/classes")).to_numpy())
    # An object of several classes counts once, under one of 3DSSG's 160 if it has one.
    objects = objects.assign(other=~objects["class"].isin(list(classes)))
    objects = objects.sort_values(["other", "class", "label"])
    objects = objects.drop_duplicates(["scene", "iri"]).reset_index(drop=True)
    objects = objects.assign(
        scene=objects["sceneName"].astype("str"),
        room=objects["room"].fillna(objects["sceneName"]).astype("str"),
        instance=objects["instance"].astype("str").fillna(objects["iri"]),
        split="train",
    )
    licence = joined_licences(manifest.graphs[name].licence for name in datasets)
    scenes = Scenes.of(objects, triplets, classes, licence)
    if query is None:
        return scenes
    return scenes.where(pd.Series(scenes.scene_of).isin(scenes.scene_of[scenes.triplets[:, 0]]))
