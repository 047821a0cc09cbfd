"""The OWL files, the SHACL shapes, and the tables that map datasets' labels to classes."""

from ontology.classes import EntityClass, entity_classes, files, shape_files
from ontology.labelling import known_labels
from ontology.spellings import label_table, vocabularies

__all__ = [
    "EntityClass",
    "entity_classes",
    "files",
    "known_labels",
    "label_table",
    "shape_files",
    "vocabularies",
]
