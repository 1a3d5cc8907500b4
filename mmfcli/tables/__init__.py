"""Text in columns: one reader for points, edges, vectors and labels."""
