"""Does the model fit? Checks of the data against what a fit predicts."""
