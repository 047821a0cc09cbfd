"""Methods: ways to score a class from the rest of its frame. ``kep.model`` adds history and calibration."""
