"""The posterior of the mean-field chain."""
