"""Fills in the templates in grading/templates. Whatever is not marked as markup stays text."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from gpumem.checks.result import message_html
from gpumem.course import location
from gpumem.grader.sanitising import markdown_html
from gpumem.units import number


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder, encoding="utf-8"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["points"] = lambda value: number(round(value, 2))
    environment.filters["message"] = lambda text: Markup(message_html(text))
    environment.filters["markdown"] = lambda text: Markup(markdown_html(text))
    environment.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
    return environment


def render(template: str, **values: Any) -> str:
    folder = location.grading("templates")
    return _environment(folder).get_template(f"{template}.html.j2").render(values)
