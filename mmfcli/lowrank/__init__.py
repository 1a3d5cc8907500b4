"""Coherence, Nyström, and the comparison with MMF."""
