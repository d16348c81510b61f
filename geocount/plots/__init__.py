"""Vector files and sums per plot. No torch."""
