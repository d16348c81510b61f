"""From a raster and a network to counts per cell."""
