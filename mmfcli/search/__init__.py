"""The ways of finding one level's rotations."""
