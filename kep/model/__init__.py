"""A trained model: calibrated classifiers over a method's scores and history, and their predictions."""
