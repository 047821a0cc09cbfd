"""The default model, ``joint``: pair geometry, shapes, the prior, a graph network and the ontology."""
