"""Factorizing what is too large to form: a kernel of many points, or a file larger than memory."""
