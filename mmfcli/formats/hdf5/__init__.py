"""HDF5, and the ways in which programs keep matrices in it."""
