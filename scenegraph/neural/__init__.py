"""PyTorch parts that the prior and the models share: layers, batches, the training loop, weight files."""
