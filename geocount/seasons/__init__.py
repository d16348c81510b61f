"""Counting every flight of a season into one table."""
