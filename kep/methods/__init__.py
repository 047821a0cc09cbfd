"""Ways to score a class from the rest of its frame. History and calibration are added on top."""
