"""Gaussian process regression on tables of points."""
