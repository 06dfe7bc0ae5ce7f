"""Jinja's set-up. It is imported when the first page is asked for, so that the daemon starts without it."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from daemon.console.assets import assets_version
from daemon.console.filters import FILTERS
from daemon.console.forms import CSRF_FIELD

_environment = Environment(
    loader=PackageLoader("daemon.console"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters.update(FILTERS)
_environment.globals["assets_version"] = assets_version()


def fill(template: str, csrf_token: str, values: dict[str, object]) -> str:
    csrf_field = Markup('<input type="hidden" name="{}" value="{}">').format(CSRF_FIELD, csrf_token)
    return _environment.get_template(template).render(values, csrf_field=csrf_field, csrf_token=csrf_token)
