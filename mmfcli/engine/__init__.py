"""The factorization itself: the level loop, its schedules, and the choice of a search."""
