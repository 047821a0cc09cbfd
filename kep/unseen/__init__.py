"""Evaluation on whole sequences that the model has never seen."""

from kep.unseen.protocol import Evaluation, cross_validate, evaluate_model

__all__ = ["Evaluation", "cross_validate", "evaluate_model"]
