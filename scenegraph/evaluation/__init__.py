"""Measuring models: tables of recall, cross-validation and the paper's figures."""
