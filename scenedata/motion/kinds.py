"""The few kinds of object that move in different ways."""

from enum import IntEnum


class Kind(IntEnum):
    """What an object is, as far as its motion goes. The kind decides which events it can take part in."""

    VEHICLE = 0
    CYCLIST = 1
    """A bicycle, motorcycle or scooter, or its rider."""
    PERSON = 2
    ANIMAL = 3
    FIXED = 4
    """A cone, a barrier or a sign. It is Stationary, however its boxes drift."""
    OTHER = 5
    """Anything else. It is Moving or Stationary, and takes part in no other event."""


WHEELED = (Kind.VEHICLE, Kind.CYCLIST)
ON_FOOT = (Kind.PERSON, Kind.ANIMAL)
ROAD_USERS = (*WHEELED, *ON_FOOT)
