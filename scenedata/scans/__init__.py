"""A user's own room: segmented points or a table of boxes, in any unit and with any axis up."""
