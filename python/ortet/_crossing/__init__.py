"""The host's side of the values that cross to and from a guest."""
