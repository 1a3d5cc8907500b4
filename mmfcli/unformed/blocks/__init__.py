"""Levels of rotations on blocks of nearby points, from the finest nodes of their tree upwards."""
