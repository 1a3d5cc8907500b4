"""Solving linear systems with the matrix itself."""
