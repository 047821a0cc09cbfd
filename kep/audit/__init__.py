"""Likely annotation faults. Unlike prediction, an audit reads later frames too."""
