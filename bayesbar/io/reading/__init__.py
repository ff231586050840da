"""Readers of recording formats, and the binning of spike times."""
