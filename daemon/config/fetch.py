"""`[fetch]`: what API keys may fetch, and how long to wait for a server."""

from typing import Annotated

from pydantic import AfterValidator, Field

from daemon.config.section import Section
from transfer.sources.environment import Environment
from transfer.sources.guard import Guard, parse_rule
from transfer.sources.web import Policy


def _host(text: str) -> str:
    parse_rule(text)
    return text


def _prefix(text: str) -> str:
    scheme, separator, rest = text.strip().partition("://")
    if not separator or scheme.lower() not in ("hf", "s3") or "*" in rest.removesuffix("*"):
        raise ValueError(f"{text!r} is not a prefix such as hf://, hf://OWNER or s3://BUCKET/FOLDER")
    return f"{scheme.lower()}://{rest.removesuffix('*').strip('/')}"


class FetchSettings(Section):
    allow_hosts: list[Annotated[str, AfterValidator(_host)]] = []
    allow_credentials: list[Annotated[str, AfterValidator(_prefix)]] = []
    instance_role: bool = False
    connections: int = Field(default=8, ge=1, le=64)
    stall_seconds: float = Field(default=30, gt=0, le=3600)
    retry_seconds: float = Field(default=300, ge=0)

    def policy(self, url: str, environment: Environment, by_owner: bool) -> Policy:
        return Policy(
            environment,
            guard=None if by_owner else Guard(self.allow_hosts),
            owners_credentials=by_owner or self._lends_credentials(url),
            **self.model_dump(exclude={"allow_hosts", "allow_credentials"}),
        )

    def _lends_credentials(self, url: str) -> bool:
        """A prefix counts in whole parts: s3://lab does not open s3://lab-private."""
        for prefix in self.allow_credentials:
            on_hub = prefix.startswith("hf:")  # whose names know no case
            start, text = (prefix.lower(), url.lower()) if on_hub else (prefix, url)
            if f"{text}/".startswith((start.removesuffix("/") + "/", *([f"{start}@"] if on_hub else []))):
                return True
        return False
