"""Solving with a radial kernel of points, plus a multiple of I, without forming it."""
