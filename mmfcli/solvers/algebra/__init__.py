"""Vectors, columns and sparse matrices as the solvers work on them."""
