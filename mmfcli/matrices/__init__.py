"""The one idea of a matrix: dense, sparse, on disk, or a kernel of points."""
