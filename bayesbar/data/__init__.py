"""The raster and its sufficient statistics."""
