"""The errors that are meant for users: one line that names the cause."""


class MMFError(ValueError):
    """Bad input, or a job that cannot be done."""


class OptionError(MMFError):
    """Options that are out of range or contradict each other."""
