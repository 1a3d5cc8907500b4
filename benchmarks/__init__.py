"""Measurements behind docs/benchmarks.md, and the experiments of docs/experiments.md."""
