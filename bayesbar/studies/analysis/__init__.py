"""Scores, metrics and rates."""
