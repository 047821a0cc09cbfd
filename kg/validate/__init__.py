"""Validation of a store: its data against the SHACL shapes, and additions to the ontology against OWL."""
