"""Indoor scene graph prediction: the relations between a room's objects, and the objects' classes."""
