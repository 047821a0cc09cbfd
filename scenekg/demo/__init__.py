"""The demo: synthetic drives and rooms, taken through the same commands as real data."""
