"""Evaluation on whole sequences that the model has not seen. ``kep.paper`` has the paper's protocol."""
