"""The knowledge graph: a triple store, and all that loads, enriches, searches, exports and checks it."""
