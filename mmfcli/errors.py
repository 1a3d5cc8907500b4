"""The errors that are meant for users: one line that names the cause, in the words of the interface in use."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

# While a command runs: the flags that are not simply their keyword with dashes.
_flags: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)


class MMFError(ValueError):
    """Bad input, or a job that cannot be done."""


class OptionError(MMFError):
    """Options that are out of range or contradict each other."""


@contextmanager
def spelled_as_flags(irregular: Mapping[str, str]) -> Iterator[None]:
    """Within this block, messages name options as the command line does. An inner block adds to an outer one."""
    token = _flags.set({**(_flags.get() or {}), **irregular})
    try:
        yield
    finally:
        _flags.reset(token)


def option(keyword: str, value: object = None) -> str:
    """An option, and perhaps its value, as the user would write it.

    >>> option("max_iterations"), option("method", "jacobi")
    ('`max_iterations`', "method='jacobi'")
    >>> with spelled_as_flags({}):
    ...     option("max_iterations"), option("method", "jacobi"), option("exact", True)
    ('--max-iterations', '--method jacobi', '--exact')
    """
    flags = _flags.get()
    if flags is None:
        return f"`{keyword}`" if value is None else f"{keyword}={value!r}"
    flag = flags.get(keyword, "--" + keyword.replace("_", "-"))
    if value is False:
        return f"{flag.removesuffix(keyword)}no-{keyword}"
    return flag if value is None or value is True else f"{flag} {value}"


def either(*, python: str, shell: str) -> str:
    """Advice that differs between the two interfaces by more than an option's spelling."""
    return python if _flags.get() is None else shell


def printable(text: object) -> str:
    """Text from files, made safe for a terminal or a one-line log."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Put a file's name before the errors in this block that are about its content."""
    try:
        yield
    except OptionError:
        raise
    except MMFError as error:
        if str(error).startswith(f"{file}: "):
            raise
        raise MMFError(f"{file}: {error}") from error
