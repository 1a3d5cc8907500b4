"""Wavelets on a few chosen rows, found on dense copies of A and G = A Aᵀ."""
