"""The triple store: loading, rules, enrichment, export and stored predictions."""
