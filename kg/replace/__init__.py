"""Loading a name again, and removing one: what that outdates, and carrying over all that still holds."""
