"""Kernel matrices, and the points that they are made of."""
