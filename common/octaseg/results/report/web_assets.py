"""Inlining of a page's styles and JavaScript modules, so that it is one file that needs no network."""

import base64
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import jinja2

SHARED_ASSETS = files(__package__) / "assets"


def render_page(assets: Traversable, name: str, **variables: Any) -> Iterator[str]:
    """Render the template `name`.html in chunks, with `name`.css and the modules of `assets` and SHARED_ASSETS.

    A `file:` page cannot load a module from a file, so the import map gives each as a `data:` URL.
    """
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    styles = (SHARED_ASSETS / "components.css", assets / f"{name}.css")
    modules = {**dict(_encode_modules(SHARED_ASSETS, "octaseg")), **dict(_encode_modules(assets, "octaseg"))}
    return environment.from_string((assets / f"{name}.html").read_text(encoding="utf-8")).generate(
        style="".join(path.read_text(encoding="utf-8") for path in styles), import_map={"imports": modules}, **variables
    )


def _encode_modules(directory: Traversable, prefix: str) -> Iterator[tuple[str, str]]:
    for path in sorted(directory.iterdir(), key=lambda path: path.name):
        specifier = f"{prefix}/{path.name}"
        if path.is_dir():
            yield from _encode_modules(path, specifier)
        elif path.name.endswith(".js") and not path.name.startswith("."):
            source = path.read_bytes() + f"\n//# sourceURL={specifier}".encode()  # names the module in stack traces
            yield specifier, f"data:text/javascript;base64,{base64.b64encode(source).decode()}"
