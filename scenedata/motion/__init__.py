"""Tracks, motion and events of drives: array code from tables to tables."""
