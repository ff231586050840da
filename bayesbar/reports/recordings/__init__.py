"""The report of a fit of several recordings."""
