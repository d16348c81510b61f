"""Simulated fields, for training, the demo and the tests. They never stand in for accuracy on real imagery."""

from geocount.training.simulate.fields import random_scene, with_neighbours
from geocount.training.simulate.materials import RealMaterials

__all__ = ["RealMaterials", "random_scene", "with_neighbours"]
