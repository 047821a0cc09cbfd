"""The scene graph models. ``base`` has their interface, and ``registry`` finds each by its name."""
