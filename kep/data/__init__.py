"""The data of entity prediction: a vocabulary of classes, and frames as frame-by-class matrices."""
