"""Opening rasters, their bands, validity and ground scale, and writing COGs. No torch."""
