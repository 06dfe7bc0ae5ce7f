"""Opens a bucket with the credentials, region and endpoint that the AWS tools would use."""

import configparser
import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from obstore import exceptions
from obstore.store import S3Store
from yarl import URL

from transfer.portable.errors import Conflict, Denied, HaulError, Invalid, NotFound
from transfer.sources.environment import Environment, overlaid
from transfer.sources.failures import lost
from transfer.sources.network import ca_bundles, proxy_for
from transfer.sources.urls import web_url
from transfer.sources.web import Web

if TYPE_CHECKING:
    from obstore.store import S3Credential

_PROCESS_SECONDS = 60
# Sets that obstore reads from the process's environment. Given half of one, it would turn to the metadata service.
_AMBIENT = (
    {"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"},
    {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"},
    {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"},
)
_SET_CREDENTIALS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."


def _bad_settings(why: str, hint: str = "Correct the AWS settings.") -> Invalid:
    return Invalid("bad_aws_settings", why, hint)


def _is_set(environment: Environment, name: str) -> bool:
    return environment.get(name, "").lower() in ("true", "1")


def _profile(environment: Environment) -> dict[str, str]:
    name = environment.get("AWS_PROFILE", "default")
    found: list[dict[str, str]] = []
    for variable, default, sections in (
        ("AWS_CONFIG_FILE", "~/.aws/config", [f"profile {name}", *(["default"] if name == "default" else [])]),
        ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", [name]),
    ):
        path = os.path.expanduser(environment.get(variable, default))
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read(path, "utf-8-sig")
        except (configparser.Error, UnicodeError):  # whose text would quote a line, and so perhaps a key
            raise _bad_settings(f"{path} is not an INI file in UTF-8") from None
        found += [dict(parser[section]) for section in sections if parser.has_section(section)]
    if not found and name != "default":
        raise _bad_settings(f"there is no AWS profile {name!r}", "Check AWS_PROFILE, ~/.aws/config and credentials.")
    return {key: value for section in found for key, value in section.items()}


def _static(key: str, secret: str, token: str | None = None) -> "S3Credential":
    if not all(re.fullmatch(r"[!-~]+", part) for part in (key, secret, token or "-")):
        raise _bad_settings("the AWS access key or its secret is missing or malformed", _SET_CREDENTIALS)
    return {"access_key_id": key, "secret_access_key": secret, "token": token or None, "expires_at": None}


def _from_process(command: str, environment: Environment) -> "S3Credential":
    try:
        reply = json.loads(
            subprocess.run(
                shlex.split(command),
                env=overlaid(os.environ, environment),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROCESS_SECONDS,
                check=True,
            ).stdout
        )
        credential = _static(reply["AccessKeyId"], reply["SecretAccessKey"], reply.get("SessionToken"))
        if reply.get("Expiration"):
            credential["expires_at"] = datetime.fromisoformat(reply["Expiration"])
    except (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError):
        hint = "Run it by hand to see why. A single sign-on may need `aws sso login`."
        raise _bad_settings(f"`{command.split()[0]}` gave no AWS credentials", hint) from None
    return credential


def _fixed(credential: "S3Credential") -> dict[str, Any]:
    return {"credential_provider": lambda: credential}


def _renewed_by(command: str, environment: Environment) -> dict[str, Any]:
    first = [_from_process(command, environment)]  # here, so that a failure keeps its words
    return {"credential_provider": lambda: first.pop() if first else _from_process(command, environment)}


def _credentials(environment: Environment, profile: dict[str, str], instance_role: bool) -> dict[str, Any] | None:
    """obstore's arguments for them, or None if there are none."""
    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    if "AWS_ACCESS_KEY_ID" in environment:
        return _fixed(_static(*(environment.get(name.upper(), "") for name in names)))
    if profile.keys() & {"role_arn", "sso_session", "sso_start_url", "login_session"}:
        if not shutil.which("aws"):
            raise _bad_settings("this AWS profile needs the `aws` command", f"Install it. Or: {_SET_CREDENTIALS}")
        return _renewed_by("aws configure export-credentials --format process", environment)
    if names[0] in profile:
        return _fixed(_static(*(profile.get(name, "") for name in names)))
    if command := profile.get("credential_process"):
        return _renewed_by(command, environment)
    return {} if instance_role or any(variables <= os.environ.keys() for variables in _AMBIENT) else None


async def _region_of(bucket: str, web: Web) -> str | None:
    async with web.request("HEAD", URL(f"https://s3.amazonaws.com/{bucket}"), {}) as reply:
        return reply.headers.get("x-amz-bucket-region")


@dataclass(frozen=True)
class Bucket:
    store: S3Store
    endpoint: URL
    signed: bool
    advice: str  # for when access is denied

    @classmethod
    async def open(cls, name: str, web: Web) -> "Bucket":
        policy = web.policy
        environment, profile = policy.environment, _profile(policy.environment)
        variables = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        given = next(filter(None, map(environment.get, variables)), profile.get("endpoint_url"))
        region = environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION") or profile.get("region")
        if not given and not (region or "").startswith(("cn-", "us-gov-")):
            region = await _region_of(name, web) or region
        region = region or "us-east-1"
        try:
            endpoint = web_url(given or f"https://s3.{region}.amazonaws.com{'.cn' * region.startswith('cn-')}")
        except Invalid:
            raise _bad_settings("the S3 endpoint is not a URL", "Write it like https://s3.example.com:9000.") from None
        await web.require_allowed(endpoint)
        may_sign = policy.owners_credentials and not _is_set(environment, "AWS_SKIP_SIGNATURE")
        credentials = _credentials(environment, profile, policy.instance_role) if may_sign else None
        # With a placeholder, and no signing, obstore never asks a cloud's metadata service for credentials.
        anonymous = _fixed(_static("none", "none"))
        address = str(endpoint).rstrip("/")
        with explained(f"open the bucket {name}", ""):
            store = S3Store(
                name,
                region=region,
                endpoint=address,
                aws_endpoint_url_s3=address,
                virtual_hosted_style_request=bool(given) and _is_set(environment, "AWS_VIRTUAL_HOSTED_STYLE_REQUEST"),
                skip_signature=credentials is None,
                client_options=_client_options(endpoint, web),
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=policy.retry_seconds)},
                **(anonymous if credentials is None else credentials),
            )
        if not policy.owners_credentials:
            advice = f'The daemon\'s owner can add "s3://{name}" to allow_credentials under [fetch] in config.toml.'
        elif credentials is None:
            advice = f"No credentials were found. {_SET_CREDENTIALS} On EC2, set instance_role under [fetch]."
        else:
            advice = "Check the AWS credentials, and what they may do in this bucket."
        return cls(store, endpoint, credentials is not None, advice)


def _client_options(endpoint: URL, web: Web) -> Any:
    environment, silence = web.policy.environment, timedelta(seconds=web.policy.stall_seconds)
    options: dict[str, object] = {"allow_http": True, "connect_timeout": silence, "timeout": timedelta(minutes=15)}
    if proxy := proxy_for(endpoint, environment):
        options["proxy_url"] = str(proxy)
    if endpoint.scheme == "https" and (bundles := ca_bundles(environment)):
        options["root_certificate"] = b"\n".join(Path(bundle).read_bytes() for bundle in bundles)
    return options


@contextmanager
def explained(action: str, advice: str) -> Iterator[None]:
    """obstore's own messages quote requests and replies, and so may hold credentials."""
    try:
        yield
    except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
        raise _explain(action, advice, error) from None


def _explain(action: str, advice: str, error: Exception) -> HaulError:
    text = str(error)
    code, status = re.search(r"<Code>(\w+)</Code>", text), re.search(r"status code: (\d{3})", text)
    message = f"cannot {action}: the server answered {code[1] if code else status[1] if status else 'with an error'}"
    if isinstance(error, FileNotFoundError | exceptions.NotFoundError) or (status and status[1] == "404"):
        return NotFound("no_such_source", message, "Check the bucket, the key and AWS_ENDPOINT_URL.")
    if status and status[1] in ("401", "403"):
        return Denied("source_denied", message, advice)
    if status and (status[1] == "429" or status[1].startswith("5")):
        return lost(message)
    if not status and "HTTP error" in text:
        return lost(f"cannot {action}: " + ("its certificate is not trusted" if "ertificate" in text else "no answer"))
    if re.search("path segment|illegal character", text):
        message = f"cannot {action}: a key has an empty part, a . or .., or a control character"
        return Conflict("bad_key", message, "Name a prefix without such keys.")
    return Conflict("source_refused", message, "Check the bucket's region and AWS_ENDPOINT_URL.")
