"""Reads the forms that pages send, and refuses those that another site made a browser send."""

import hmac
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.http import HttpProcessingError
from multidict import MultiDict

from daemon.api.call import Call
from daemon.console.site import Site
from transfer.base.errors import Denied, Invalid, TooLarge
from transfer.base.units import KIB, format_size

MAX_FORM_BYTES = 64 * KIB
MAX_FIELDS = 1000
CSRF_FIELD = "csrf"
_AGAIN = "Go back, reload the page, and send the form again."


def csrf_token(site: Site, browser: str) -> str:
    """It depends on the session too, so a cookie that someone planted before the sign-in does not give it away."""
    return hmac.new(browser.encode(), (site.cookie("session") or "").encode(), "sha256").hexdigest()


async def read_form(call: Call) -> MultiDict[str]:
    """The fields of a form that holds `{{ csrf_field }}`."""
    try:
        body = await call.request.clone(client_max_size=MAX_FORM_BYTES).read()
        form = MultiDict(parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=MAX_FIELDS))
    except web.HTTPRequestEntityTooLarge as error:
        raise TooLarge("form_too_large", f"a form may be at most {format_size(MAX_FORM_BYTES)}", _AGAIN) from error
    except (ValueError, OSError, HttpProcessingError, web.RequestPayloadError) as error:
        raise Invalid("bad_form", "the form did not arrive as a browser sends one", _AGAIN) from error
    site = call.sign_in.site(call.request)
    browser = site.cookie("browser")
    if not (browser and hmac.compare_digest(form.get(CSRF_FIELD, "").encode(), csrf_token(site, browser).encode())):
        message = "the form is out of date, or did not come from this site"
        raise Denied("stale_form", message, f"{_AGAIN} The browser must accept cookies.")
    return form


def new_password(form: MultiDict[str]) -> str:
    """From the fields of the macro of that name."""
    if form.get("password") != form.get("repeated"):
        raise Invalid("passwords_differ", "the two passwords differ", "Type the new password twice.")
    return form.get("password", "")
