"""Size limits that more than one layer enforces."""

# The simulator indexes 2 N + 2 sources with 16 bits, and a graph of this size takes 0.9 GB.
MAX_NODES = 30_000
DRAW_LIMITS = (10, 10**6)  # per chain; fewer cannot be diagnosed
CHAIN_LIMITS = (1, 64)
