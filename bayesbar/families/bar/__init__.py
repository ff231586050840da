"""Bernoulli autoregressive (BAR) networks."""
