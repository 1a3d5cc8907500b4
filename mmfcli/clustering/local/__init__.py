"""Improving clusters by local moves, on a graph and on its contractions."""
