"""Data on disk: typed scene tables, readers, synthetic generators and versioned folders."""
