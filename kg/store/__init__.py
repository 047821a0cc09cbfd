"""A store on disk: a folder of named graphs, which changes atomically.

The *record* (``graphs/``) holds each graph's triples as Parquet files, and is the source of truth.
The *index* (``index/``) is an Oxigraph database of the same triples, which answers SPARQL and can be rebuilt.
Each write makes a new *generation* of it. The *manifest* names the current graphs and generation, so
replacing that one file publishes a write.
"""
