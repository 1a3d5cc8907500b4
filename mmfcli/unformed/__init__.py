"""The first levels on a matrix that is never formed: a kernel of points, or a file larger than memory."""
