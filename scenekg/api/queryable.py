"""What a local store and a remote endpoint both offer: queries, searches, statistics and exports."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from kg.store.manifest import LOADED_KINDS
from kg.store.state import Readable
from scenedata.options import Names, listed
from scenekg.api.options import FindOptions

if TYPE_CHECKING:
    import pandas as pd
    from pykeen.triples import TriplesFactory
    from torch_geometric.data import HeteroData

    from scenedata.export import Export, ExportOptions


class Queryable:
    """A graph that can be read. Methods import what they need, so that a query starts quickly."""

    store: Readable

    def query(
        self, query: str, params: Mapping[str, object] | None = None, *, allow_service: bool = False
    ) -> "pd.DataFrame":
        """Run SPARQL or a named query, with ``params`` bound as RDF terms.

        ASK gives the column ``answer``; CONSTRUCT and DESCRIBE give three columns.
        """
        from scenekg.api.search import named_query

        return named_query(self, query, params, allow_service=allow_service)

    def find(self, **options: Unpack[FindOptions]) -> "pd.DataFrame":
        """The frames that meet every condition, such as ``with_="Cyclist:within=10", night=True``.

        See :func:`scenekg.api.search.find`.
        """
        from scenekg.api.search import find

        return find(self, **options)

    def datasets(self) -> list[str]:
        """The names of the loaded datasets and RDF files."""
        return [graph.name for graph in self.store.manifest().of_kind(*LOADED_KINDS)]

    def stats(self, datasets: Names = None) -> "pd.DataFrame":
        """One row per graph; or, for named datasets, the driving paper's Table 3."""
        import pandas as pd

        from kg.export import stats

        if not datasets:
            return stats.overview(self.store.manifest())
        rows = [stats.graph_statistics(self.export(datasets=name)) for name in listed(datasets)]
        return pd.concat(rows, ignore_index=True)

    def class_counts(self, datasets: Names = None) -> "pd.DataFrame":
        """The frames, entities and sightings of each class."""
        from kg.export import stats

        return stats.class_counts(self.export(datasets=datasets, triples=False))

    def cooccurrence(self, datasets: Names = None) -> "pd.DataFrame":
        """The share of the row class's frames that also hold the column class."""
        from kg.export import stats

        return stats.cooccurrence(self.export(datasets=datasets, triples=False))

    def export(
        self,
        folder: Path | str | None = None,
        *,
        datasets: Names = None,
        options: "ExportOptions | None" = None,
        triples: bool = True,
    ) -> "Export":
        """Build what the learners read, and write it to ``folder`` if one is given."""
        from scenedata.export import KIND
        from scenedata.folders import check_writable
        from scenekg.api.data import export_of

        if folder is not None:
            check_writable(Path(folder), KIND)
        export = export_of(self.store, datasets, options, triples=triples)
        if folder is not None:
            export.save(Path(folder))
        return export

    def to_pykeen(
        self, *, datasets: Names = None, options: "ExportOptions | None" = None
    ) -> "TriplesFactory":
        """All the triples of :meth:`export` for PyKEEN, with IRIs as labels."""
        from embeddings.graph import split_export
        from embeddings.interop import to_triples_factory

        export = self.export(datasets=datasets, options=options)
        return to_triples_factory(split_export(export, seed=0), export.triples)

    def to_pyg(
        self, *, datasets: Names = None, options: "ExportOptions | None" = None, seed: int = 0
    ) -> "HeteroData":
        """The graph of :meth:`export` for PyTorch Geometric, with a node type for each kind of node.

        Nodes have ``iri``. Edges have ``train_mask``, ``val_mask`` and ``test_mask``: 8:1:1 by ``seed``.
        """
        from embeddings.graph import split_export
        from embeddings.interop import to_hetero_data

        return to_hetero_data(split_export(self.export(datasets=datasets, options=options), seed))


class Endpoint(Queryable):
    """What was published to a SPARQL endpoint. Credentials come from the environment."""

    def __init__(self, url: str, *, timeout_s: float | None = None) -> None:
        from kg.remote.connection import Connection
        from kg.remote.store import RemoteStore

        self.store = RemoteStore(Connection(url, timeout_s=timeout_s))
