"""A real OpenID Connect provider on loopback: npm's oidc-provider."""

import subprocess
from contextlib import contextmanager

from tests.support.programs import ROOT, accepts, free_port, program, unavailable, wait_until

CLIENT_ID = "haul"
CLIENT_SECRET = "the-client's:secret+1"


def provider_settings(issuer, secret=CLIENT_SECRET):
    """The end of a config.toml."""
    return (
        f'[sign_in.oidc]\nissuer = "{issuer}"\nclient_id = "{CLIENT_ID}"\nclient_secret = "{secret}"\nname = "Lab ID"\n'
    )


@contextmanager
def identity_provider(daemon_url):
    """Gives the issuer's URL."""
    node, folder, port = program("node"), ROOT / "tests/node", free_port()
    if not (folder / "node_modules/oidc-provider").exists():
        unavailable("oidc-provider is not installed: run `make test`, or .ci/install")
    arguments = [str(port), CLIENT_ID, CLIENT_SECRET, f"{daemon_url}/sign-in/callback"]
    with subprocess.Popen([node, folder / "identity_provider.mjs", *arguments]) as process:
        try:
            wait_until(lambda: process.poll() is not None or accepts(port), 90)
            assert process.poll() is None, "the provider did not start"
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


async def sign_in_at_provider(page, subject):
    """Goes through the provider's login and consent pages."""
    await page.locator("input[name=login]").fill(subject)
    await page.locator("input[name=password]").fill("any")
    await page.get_by_role("button", name="Sign-in").click()
    await page.get_by_role("button", name="Continue", exact=True).click()
