"""The model checks that are specific to the mean-field chain."""
