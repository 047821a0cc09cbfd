"""Generators of synthetic datasets, each in a real format's own layout."""
