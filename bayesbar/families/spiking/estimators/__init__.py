"""Frequentist estimators of a spiking network."""
