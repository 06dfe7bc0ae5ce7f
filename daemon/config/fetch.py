"""`[fetch]`: where API keys may fetch from."""

from daemon.config.section import Section


class FetchSettings(Section):
    allow_hosts: list[str] = []
