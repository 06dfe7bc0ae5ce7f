"""`[files]`: the workstation folders that a key with `local:files` may read and write."""

from pydantic import Field

from daemon.config.door import AbsolutePath
from daemon.config.section import Section


class FileSettings(Section):
    """The workstation folders within which keys may name local paths."""

    roots: list[AbsolutePath] = Field(default=["~"], validate_default=True)
