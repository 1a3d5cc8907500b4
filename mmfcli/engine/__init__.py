"""The factorization itself, on NumPy and SciPy arrays."""
