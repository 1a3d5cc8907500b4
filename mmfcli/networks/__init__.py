"""From edge lists and graph files to an adjacency matrix."""
