"""Every feature through every interface, on a small real input, a large one, and ten times that."""
