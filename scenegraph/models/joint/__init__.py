"""The default model, which joins pair geometry, shapes, the prior, a graph network and the ontology."""
