"""Queries in worker processes, since only killing its process stops an Oxigraph query."""
