"""The posterior of a BAR network under the exact Bernoulli likelihood."""
