"""The networks and their weight files. No geography."""
