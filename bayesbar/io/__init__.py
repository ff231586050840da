"""Readers, binning, storage and output directories."""
