"""Scene data without RDF: typed tables, the readers that fill them, synthetic data and saved folders."""
