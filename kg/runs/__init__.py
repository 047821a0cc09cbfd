"""Prediction runs in the store, and accepting their predictions as facts."""
