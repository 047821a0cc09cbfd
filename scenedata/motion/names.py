"""The names of what motion measures. Searches read them, so this module imports no pandas."""

FACINGS = ("same", "opposite", "across")
EVENTS = (
    *("Moving", "Stationary", "Walking", "Running", "Accelerating", "Braking", "HardBraking"),
    *("LeftTurn", "RightTurn", "UTurn", "Reversing", "LaneChangeLeft", "LaneChangeRight"),
    *("Following", "Oncoming", "Passing", "CutIn", "CutOut", "CrossingPath", "NearMiss"),
)
"""The classes that events get. An event has its narrowest class only: a walking person has no Moving row."""
