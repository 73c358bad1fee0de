"""Renders self-contained HTML pages. Every value is escaped unless it is marked as markup."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from labelweave import __version__
from labelweave.report.names import metric_value, number, percent


def render_page(template: str, **values: Any) -> str:
    """A file of `templates/`, which extends `page.html`, filled with `values`."""
    return _environment().get_template(template).render(version=__version__, **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("labelweave.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, metric=metric_value, percent=percent, thousands="{:,}".format)
    return environment
