"""Adapting a model to one field from a few hundred clicks."""
