"""The result of a factorization, and computing with it."""
