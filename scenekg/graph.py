"""The Python face of a store. Methods import what they need, so that a query starts quickly."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from kg.sparql.query import read_query
from kg.store.local import Store
from kg.store.manifest import LOADED_KINDS
from scenedata.errors import UserError
from scenedata.names import PREFIXES
from scenedata.options import Names, listed
from scenekg.api.options import EnrichOptions
from scenekg.api.queryable import Queryable
from scenekg.api.stores import writing

if TYPE_CHECKING:
    import pandas as pd
    import rdflib

    from kg.enrich.dataset import Enrichment
    from kg.remote.publish import Publication
    from scenekg.server import Settings


class SceneKG(Queryable):
    """A store. Each call sees its latest published state; nothing is held open in between."""

    store: Store

    def __init__(self, path: Path | str | None = None, *, base: str | None = None) -> None:
        self.store = Store(path, base)

    def __repr__(self) -> str:
        return f"SceneKG({str(self.path)!r})"

    @property
    def path(self) -> Path:
        """The store's folder."""
        return self.store.path

    def load(
        self,
        format: str,
        path: Path | str | None = None,
        *,
        name: str | None = None,
        label_map: Mapping[str, str] | Path | str | None = None,
        every_s: float | None = None,
        boxes: bool = True,
        replace: bool = False,
        append: bool = False,
        index: bool = True,
        workers: int | None = None,
        scheduler: str | None = None,
        **reader_options: Any,
    ) -> str:
        """Load a dataset or an RDF file, and return its name.

        ``every_s`` keeps one frame every so many seconds; ``boxes=False`` leaves observations out.
        ``replace`` allows overwriting another source, or losing accepted or enriched data.
        ``append`` adds new sequences to the dataset. ``index=False`` keeps it from queries, for data that
        is only published or exported. ``workers`` or a Dask ``scheduler`` spread the work over processes.
        Other options go to the format's reader, such as ``version``, ``columns``, ``of`` or ``min_score``.
        """
        from kg.load.dataset import LoadOptions
        from kg.load.rdf_graphs import load_rdf
        from kg.load.replacing import check_name
        from scenedata.userfiles.label_maps import read_label_map
        from scenekg.api import loading

        format, source = format.lower(), None if path is None else Path(path).expanduser()
        default_name = loading.default_name(format, source)
        name = default_name if name is None else name
        check_name(name)
        if format == "rdf":
            assert source is not None
            given = {"label_map": label_map, "every": every_s, "no_boxes": not boxes, **reader_options}
            given |= {"append": append, "no_index": not index, "workers": workers, "scheduler": scheduler}
            loading.refuse_options(format, [option for option, value in given.items() if value])
            with writing(self.store, create=True) as change:
                return load_rdf(change, source, name, replace=replace).name
        if reader_options.get("of") == name:
            raise UserError(f"The detections need a name other than {name!r}; give --name.")
        mapped = read_label_map(label_map)
        options = LoadOptions(format, mapped, every_s, boxes, reader_options.get("of"), reader_options)
        if format == "detections":
            loading.refuse_options(format, ["workers"] * bool(workers) + ["scheduler"] * bool(scheduler))
        loading.load(
            self.store, source, name, options, loading.Handling(replace, append, index, workers, scheduler)
        )
        return name

    def enrich(self, name: str, **options: Unpack[EnrichOptions]) -> "Enrichment":
        """Add addresses and map features, from ``osm=FILE`` or ``nominatim=URL, user_agent=TEXT``.

        See :func:`scenekg.api.enrich.enrich`.
        """
        from scenekg.api.enrich import enrich

        return enrich(self.store, name, **options)

    def validate(
        self, datasets: Names = None, *, everything: bool = False, reason: bool = False
    ) -> "pd.DataFrame":
        """The violations of the SHACL shapes and, with ``reason``, of OWL consistency."""
        from kg.validate.validation import validate

        return validate(self.store, listed(datasets), everything=everything, reason=reason)

    def remove(self, name: str) -> None:
        """Remove a dataset, run, acceptance or ``NAME/osm``, and what was derived from it."""
        from kg.load.replacing import remove_and_report

        with writing(self.store) as change:
            change.manifest.named(name, "dataset or run", *LOADED_KINDS, "run", "acceptance", "osm")
            remove_and_report(change, name)

    def dump(self, path: Path | str, *, datasets: Names = None, runs: Names = None) -> int:
        """Write RDF in the format of the file's ending, and return the number of statements."""
        from kg.export.dump import dump

        with self.store.snapshot() as snapshot:
            return dump(snapshot, Path(path), listed(datasets), listed(runs))

    def to_rdflib(self, *, datasets: Names = None, runs: Names = None) -> "rdflib.Graph":
        """A copy of what :meth:`dump` writes. rdflib takes about 1.5 GB for a million triples."""
        import rdflib

        from kg.export import dump
        from kg.store import terms

        graph = rdflib.Graph()
        for prefix, namespace in PREFIXES.items():
            graph.bind(prefix, namespace, replace=True)
        blank_nodes: dict[str, rdflib.BNode] = {}
        with self.store.snapshot() as snapshot:
            chosen = dump.select_graphs(snapshot.manifest, listed(datasets), listed(runs))
            for _, triples in dump.distinct_parts(snapshot, chosen):
                graph.parse(data=bytes(terms.to_ntriples(triples)), format="nt", bnode_context=blank_nodes)
        return graph

    def publish(
        self,
        url: str,
        *,
        update_url: str | None = None,
        datasets: Names = None,
        runs: Names = None,
        replace: bool = False,
        timeout_s: float | None = None,
    ) -> "Publication":
        """Send what :meth:`dump` would write to a SPARQL 1.1 store, as far as it has changed.

        ``replace`` allows overwriting what another store published. Credentials come from the environment.
        """
        from kg.remote.connection import Connection
        from kg.remote.publish import publish

        connection = Connection(url, update_url, timeout_s)
        with self.store.snapshot() as snapshot:
            return publish(snapshot, connection, listed(datasets), listed(runs), replace=replace)

    def serve(self, settings: "Settings | None" = None) -> None:
        """Serve the explorer, the SPARQL endpoint and the prediction service, until interrupted."""
        from scenekg import server

        server.serve(self, settings or server.Settings())

    def accept(
        self,
        run: str,
        *,
        min_probability: float | None = None,
        rows: "pd.DataFrame | Path | str | None" = None,
    ) -> str:
        """Copy a run's likely or reviewed predictions into facts. Returns the name that ``remove`` takes."""
        from kg.runs.acceptance import accept

        if min_probability is None and rows is None:
            raise UserError("Say what to accept: --min-probability P, or --rows REVIEWED.csv.")
        with writing(self.store) as change:
            return accept(change, run, min_probability=min_probability, rows=rows).name

    def add_rule(self, path: Path | str) -> str:
        """Keep the CONSTRUCT rule in this file, run it on every sequence, and return its name."""
        from kg.enrich.user_rules import add_rule
        from kg.load.rdf_graphs import refresh_ontology

        path = Path(path)
        text = read_query(path)
        with writing(self.store, create=True) as change:
            add_rule(change, path.stem, text)
            refresh_ontology(change)
        return path.stem

    def rules(self) -> dict[str, str]:
        """The user's rules by name, in the order that they run."""
        return self.store.manifest().rules

    def remove_rule(self, name: str) -> None:
        """Forget a rule and its triples."""
        from kg.enrich.user_rules import remove_rule

        with writing(self.store) as change:
            remove_rule(change, name.removesuffix(".rq"))
