"""The graph that a matrix stands for, and merging its nodes."""
