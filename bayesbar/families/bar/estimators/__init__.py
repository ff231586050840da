"""The frequentist estimators of a BAR network."""
