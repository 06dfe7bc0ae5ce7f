"""What to take from a source. It stands apart from the sieve so that the command line starts without that."""

from collections.abc import Sequence
from typing import NamedTuple


class FileChoice(NamedTuple):
    """What to take from a push's sources. Paths and patterns count from the destination."""

    exclude: Sequence[str] = ()
    ignore: Sequence[str] = ()  # lines in git's syntax, which overrule the .gitignore files
    gitignore: bool = False
    only: Sequence[str] | None = None  # these paths, with all that is in them
    copy_links: bool = False
    complete: bool = False  # something will be deleted on the strength of the listing
