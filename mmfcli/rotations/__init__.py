"""Lists of sparse rotations, and applying them."""
