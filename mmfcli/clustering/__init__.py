"""Communities, and the hierarchy around them."""
