"""Checking and running SPARQL queries and CONSTRUCT rules on Oxigraph, and formatting their results."""
