"""The frequentist estimators of the mean-field chain."""
