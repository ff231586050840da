"""What a mean-field fit needs of the data, without importing PyMC."""

MAX_EXACT_NODES = 32  # a state is one 32-bit word


def needs_raster(n_nodes: int, n_steps: int, likelihood: str = "auto", checks: bool = True) -> bool:
    """Whether a fit requires the raster itself, and not only its `Statistics`."""
    return checks or likelihood == "exact" or n_steps <= n_nodes
