"""Jinja's set-up. It is imported when the first page is asked for, so that the daemon starts without it."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from daemon.console.forms import CSRF_FIELD
from transfer.base.hints import cli_wording


def _sentence(message: str) -> str:
    """An error's message is written to follow "error: "."""
    return f"{message[:1].upper()}{message[1:].rstrip('.')}."


def _commands(hint: str) -> Markup:
    """A hint has its commands in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(cli_wording(hint)))))


_environment = Environment(
    loader=PackageLoader("daemon.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters.update(sentence=_sentence, commands=_commands)


def fill(template: str, csrf_token: str, values: dict[str, object]) -> str:
    csrf_field = Markup('<input type="hidden" name="{}" value="{}">').format(CSRF_FIELD, csrf_token)
    return _environment.get_template(template).render(values, csrf_field=csrf_field)
