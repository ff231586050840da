"""What the posteriors share: fit assembly, NUTS, diagnostics and model checks."""
