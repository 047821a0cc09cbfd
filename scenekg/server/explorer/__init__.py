"""The explorer's views. Each is one address, which holds all of its state and so can be shared."""
