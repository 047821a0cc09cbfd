"""From typed tables, or from RDF files, to graphs in the store."""
