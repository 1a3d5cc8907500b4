"""What is built on the engine: arrays in, dataclasses out."""
