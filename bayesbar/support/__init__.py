"""What every layer needs: errors, kernels, random streams, threads and provenance."""
