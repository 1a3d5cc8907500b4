"""Telling the caller how far a job has come."""

from collections.abc import Callable

# Called with what is being done, and the share of it that is finished.
Progress = Callable[[str, float], None]


def silent(stage: str, share: float) -> None:
    """The progress callback of a caller that gave none."""
