"""The Erdős–Rényi mean-field chain."""
