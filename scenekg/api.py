"""The Python face of a store. Methods import what they need, so that a query starts quickly."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pyoxigraph

from kg import sparql
from kg.manifest import LOADED_KINDS
from kg.store import Store
from scenedata.errors import UserError
from scenedata.names import PREFIXES
from scenekg.options import EnrichOptions, Names, listed
from scenekg.queryable import Queryable

if TYPE_CHECKING:
    import pandas as pd
    import rdflib

    from kg.change import Change
    from kg.enrich.dataset import Enrichment
    from kg.remote.publish import Publication
    from scenekg.server import Settings


class SceneKG(Queryable):
    """A store. Each call sees its latest published state; nothing is held open in between."""

    store: Store

    def __init__(self, path: Path | str | None = None, *, base: str | None = None) -> None:
        if base is not None:
            try:
                base = pyoxigraph.NamedNode(base if base.endswith(("/", "#", ":")) else f"{base}/").value
            except ValueError as error:
                raise UserError(f"The base {base!r} is not an absolute IRI: {error}") from None
        self.store = Store(path)
        self._base = base

    def __repr__(self) -> str:
        return f"SceneKG({str(self.path)!r})"

    @property
    def path(self) -> Path:
        """The store's folder."""
        return self.store.path

    @contextmanager
    def write(self) -> Iterator["Change"]:
        """One atomic change, after which the output of the user's rules is up to date."""
        from kg import user_rules

        with self.store.write(self._base) as change:
            yield change
            user_rules.refresh(change)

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
        from kg.load.imported import load_rdf
        from kg.load.replacing import check_name
        from scenekg import loading

        format, source = format.lower(), None if path is None else Path(path).expanduser()
        default_name = loading.default_name(format, source)
        name = default_name if name is None else name
        check_name(name)
        if format == "rdf":
            assert source is not None
            given = {"label_map": label_map, "every": every_s, "no_boxes": not boxes, **reader_options}
            given |= {"append": append, "no_index": not index, "workers": workers, "scheduler": scheduler}
            loading.refuse_options(format, [option for option, value in given.items() if value])
            with self.write() as change:
                return load_rdf(change, source, name, replace=replace).name
        if reader_options.get("of") == name:
            raise UserError(f"The detections need a name other than {name!r}; give --name.")
        mapped = loading.read_label_map(label_map)
        options = LoadOptions(format, mapped, every_s, boxes, reader_options.get("of"), reader_options)
        if format == "detections":
            loading.refuse_options(format, ["workers"] * bool(workers) + ["scheduler"] * bool(scheduler))
        loading.load(
            self, source, name, options, loading.Handling(replace, append, index, workers, scheduler)
        )
        return name

    def enrich(self, name: str, **options: Unpack[EnrichOptions]) -> "Enrichment":
        """Add addresses and map features, from ``osm=FILE`` or ``nominatim=URL, user_agent=TEXT``.

        See :func:`scenekg.enrich.enrich`.
        """
        from scenekg.enrich import enrich

        return enrich(self, name, **options)

    def validate(
        self, datasets: Names = None, *, everything: bool = False, reason: bool = False
    ) -> "pd.DataFrame":
        """The violations of the SHACL shapes and, with ``reason``, of OWL consistency."""
        from kg.validate import validate

        return validate(self.store, listed(datasets), everything=everything, reason=reason)

    def remove(self, name: str) -> None:
        """Remove a dataset, run, acceptance or ``NAME/osm``, and what was derived from it."""
        from kg.load.replacing import remove_and_report

        self.store.manifest()
        with self.write() as change:
            change.manifest.named(name, "dataset or run", *LOADED_KINDS, "run", "acceptance", "osm")
            remove_and_report(change, name)

    def dump(self, path: Path | str, *, datasets: Names = None, runs: Names = None) -> int:
        """Write RDF in the format of the file's ending, and return the number of statements."""
        from kg.dump import dump

        with self.store.snapshot() as snapshot:
            return dump(snapshot, Path(path), listed(datasets), listed(runs))

    def to_rdflib(self, *, datasets: Names = None, runs: Names = None) -> "rdflib.Graph":
        """A copy of what :meth:`dump` writes. rdflib takes about 1.5 GB for a million triples."""
        import rdflib

        from kg import dump, terms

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

    def store_predictions(
        self,
        table: "pd.DataFrame",
        *,
        datasets: Sequence[str],
        model: str,
        data_checksum: str,
        seed: int,
        keep_facts: bool = False,
        findings: "pd.DataFrame | None" = None,
    ) -> str:
        """Store a run, and return its name.

        ``table`` has ``subject``, ``predicate`` and ``object`` (IRIs), ``probability`` and optionally
        ``reason``. For ``accept(rows=...)`` it also keeps the printed ``sequence``, ``frame`` and ``label``;
        or ``scene``, ``printed_subject``, ``printed_predicate`` and ``printed_object``.
        Rows that repeat a fact are left out, unless ``keep_facts``. ``findings`` is an audit's list.
        """
        from kg.predictions import store_run

        self.store.manifest()
        with self.write() as change:
            run = store_run(
                change,
                table,
                datasets=datasets,
                model=model,
                data_checksum=data_checksum,
                seed=seed,
                keep_facts=keep_facts,
                findings=findings,
            )
        return run.name

    def accept(
        self,
        run: str,
        *,
        min_probability: float | None = None,
        rows: "pd.DataFrame | Path | str | None" = None,
    ) -> str:
        """Copy a run's likely or reviewed predictions into facts. Returns the name that ``remove`` takes."""
        from kg.predictions import accept

        if min_probability is None and rows is None:
            raise UserError("Say what to accept: --min-probability P, or --rows REVIEWED.csv.")
        self.store.manifest()
        with self.write() as change:
            return accept(change, run, min_probability=min_probability, rows=rows).name

    def add_rule(self, path: Path | str) -> str:
        """Keep the CONSTRUCT rule in this file, run it on every sequence, and return its name."""
        from kg.load.imported import refresh_ontology
        from kg.user_rules import add_rule

        path = Path(path)
        text = sparql.read_file(path)
        with self.write() as change:
            add_rule(change, path.stem, text)
            refresh_ontology(change)
        return path.stem

    def rules(self) -> dict[str, str]:
        """The user's rules by name, in the order that they run."""
        return self.store.manifest().rules

    def remove_rule(self, name: str) -> None:
        """Forget a rule and its triples."""
        from kg.user_rules import remove_rule

        self.store.manifest()
        with self.write() as change:
            remove_rule(change, name.removesuffix(".rq"))
