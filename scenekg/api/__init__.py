"""The front door: it finds the data that a call names, calls a lower package, and stores the result."""
