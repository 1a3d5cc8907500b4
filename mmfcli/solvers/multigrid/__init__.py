"""Algebraic multigrid: coarser and coarser versions of a matrix, and the cycle through them."""
