"""How ``kep predict`` reads a table: as told, else as its dataset was loaded, else as in training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from kep.data.vocabulary import Vocabulary
from kep.model.new_tables import read_table
from kep.model.parts import ModelInfo
from scenedata.sampling import thin
from scenedata.tables import SceneTables
from scenedata.userfiles import UserTable
from scenekg.api.stores import StoreLike, open_store, stored_graph


@dataclass(frozen=True)
class TableSettings:
    """The options for a table or labels, which may also be loaded as a dataset."""

    reader: dict[str, Any]
    """The table reader's options."""
    label_map: dict[str, str]
    every_s: float | None = None
    is_reload: bool = False
    """Whether the dataset is in the store. The model's settings then stay out, as they would change it."""

    def for_dataset(self, store: StoreLike, name: str, *, replacing: bool) -> "TableSettings":
        """These settings, with those of the dataset ``name`` if the store has it."""
        from kg.load.options import LoadOptions, for_reload

        held = stored_graph(open_store(store), name)
        kept = for_reload(held, LoadOptions("table", reader=self.reader))
        label_map = kept.label_map | self.label_map
        return TableSettings(kept.reader, label_map, kept.every_s, held is not None and not replacing)

    def read(self, table: UserTable, info: ModelInfo) -> tuple[SceneTables, dict[str, Any]]:
        """The table as it will be loaded, and the reader's options that gave it."""
        inherited = replace(info, min_scores={}, columns={}) if self.is_reload else info
        tables, options = read_table(inherited, table, self.reader)
        return tables if self.every_s is None else thin(tables, self.every_s), options

    def whole_label_map(self, store: StoreLike, tables: SceneTables, model: Vocabulary) -> Mapping[str, str]:
        """The label map, and for a new dataset the labels that the model reads unlike a plain load."""
        import ontology
        from kg.store.classes import class_resolver, known_classes
        from kg.store.manifest import read_manifest

        if self.is_reload:
            return self.label_map
        opened = open_store(store)
        classes = opened.read(known_classes) if read_manifest(opened.path) else ontology.entity_classes()
        usual = class_resolver(classes.values(), indoor=False)
        labels = {*tables.entities["label"].unique(), *tables.weak_detections["label"].unique()}
        meant = {label: model.class_of(label) for label in sorted(labels)}
        unusual = {label: iri for label, iri in meant.items() if iri in classes and iri != usual.get(label)}
        return unusual | self.label_map
