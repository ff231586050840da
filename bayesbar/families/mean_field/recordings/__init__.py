"""Several mean-field recordings in one model."""
