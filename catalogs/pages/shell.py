"""One offline HTML file, in which users' text stays text."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from catalogs.wording import counted, spell_share, spell_time


@functools.cache
def _environment(*packages: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in packages]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.filters["time"] = spell_time
    environment.filters["share_of"] = spell_share
    environment.filters["counted"] = counted
    environment.filters["percent_of"] = lambda part, whole: round(100 * part / (whole or 1), 1)
    return environment


def render_page(
    package: str, template: str, assets: Sequence[str] = ("page.js",), **context: Any
) -> str:
    """Render `template`, which lies in `package`'s templates/ folder and extends "shell.html".

    `assets` are the styles and scripts that follow those of every page.
    """
    environment = _environment(package, "catalogs.pages")
    names = ("page.css", "players.js", "cuts.js", *assets)
    assert environment.loader
    texts = {name: environment.loader.get_source(environment, name)[0] for name in names}
    style = "\n".join(texts[name] for name in names if name.endswith(".css"))
    script = "\n".join(['"use strict";', *(texts[name] for name in names if name.endswith(".js"))])
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(template).render(
        style=Markup(style), script=Markup(script), script_hash=script_hash, **context
    )


def render_part(template: str, package: str = "catalogs.pages", /, **context: Any) -> Markup:
    return Markup(_environment(package, "catalogs.pages").get_template(template).render(context))


def data_uri(media_type: str, content: bytes) -> Markup:
    return Markup(f"data:{media_type};base64,{base64.b64encode(content).decode()}")
