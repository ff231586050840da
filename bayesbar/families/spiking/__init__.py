"""Spike trains: delayed edges on a smooth background."""
