"""A hierarchical regression of the density p over several recordings, for any family."""
