"""What the readers of driving datasets share."""
