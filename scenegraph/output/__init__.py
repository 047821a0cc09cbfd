"""Predictions as the user gets them: tables, JSON and pictures."""
