"""What the models read and write: sub-scenes, whole rooms, boxes, predicates and arrays of scores."""
