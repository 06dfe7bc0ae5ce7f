"""Stand-ins on loopback for what SeaweedFS cannot play: S3's refusals, STS and the instance metadata service."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

from tests.support.origin import Answer, serve

METADATA_VARIABLES = ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT")


def in_seconds(seconds):
    return f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def sent(request, name):
    """A request has its x-amz- values as headers or, if it is a signed link, in its query."""
    return request.headers[name] or parse_qs(request.query.lower()).get(name, [None])[0]


def signer(request):
    """The id of the key that signed a request, or None."""
    header = (request.headers["Authorization"] or "").partition("Credential=")[2]
    return (header or parse_qs(request.query).get("X-Amz-Credential", [""])[0]).partition("/")[0] or None


def one_object(data):
    """An S3 that has this object under every key."""
    return lambda request: serve(request, data, Last_Modified="Mon, 01 Jan 2024 00:00:00 GMT")


def instance_metadata(request):
    keys = {"AccessKeyId": "INSTANCE", "SecretAccessKey": "s", "Token": "t", "Expiration": in_seconds(7200)}
    return Answer(body=json.dumps(keys).encode() if request.path.endswith("/role") else b"role")


def assumed_role(request):
    keys = {"AccessKeyId": "ASSUMED", "SecretAccessKey": "s", "SessionToken": "t", "Expiration": in_seconds(7200)}
    action, xml = parse_qs(request.body.decode())["Action"][0], "".join(f"<{k}>{v}</{k}>" for k, v in keys.items())
    result = f"<{action}Result><Credentials>{xml}</Credentials></{action}Result>"
    return Answer(body=f"<{action}Response>{result}</{action}Response>".encode())
