"""The store's folder: the manifest, the Parquet record, the Oxigraph index, and atomic writes."""
