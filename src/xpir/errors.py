"""What xpir raises and warns when the input, not xpir, is at fault."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager


class XpirError(Exception):
    """Bad or unsupported input. The message names the cause and the fix."""


class XpirWarning(UserWarning):
    """The work was done, but the result may not be what the user wants."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A clause that offers the known name nearest to `name`, if any is near."""
    from difflib import get_close_matches  # slow to import, and only errors need it

    nearest = get_close_matches(name, sorted(known), n=1, cutoff=0.5)
    return f" (did you mean '{nearest[0]}'?)" if nearest else ""


def listing(names: Iterable[object], limit: int = 8) -> str:
    """The first few names, joined for a message."""
    items = [str(name) for name in names]
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


@contextmanager
def blaming(subject: object) -> Generator[None]:
    """Puts the name of a pass or a file before the message of an error."""
    try:
        yield
    except XpirError as error:
        raise XpirError(f"{subject}: {error}") from None


@contextmanager
def needing_extra(extra: str, purpose: str) -> Generator[None]:
    """Turns the failed import of an optional package into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise XpirError(
            f"{purpose} needs the package '{error.name}'; install xpir with its extra: "
            f"pip install '.[{extra}]' in its checkout"
        ) from None
