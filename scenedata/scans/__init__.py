"""Reading a user's own room from segmented points or a table of boxes, in any unit and with any axis up."""
