"""Builds HTML elements. Any text that is not already `Markup` is escaped."""

import json
from typing import Any

from markupsafe import Markup

Html = Markup
Content = str | None


def join(*children: Content) -> Markup:
    return Markup().join(filter(None, children))


def tag(selector: str, /, *children: Content, **attributes: Any) -> Markup:
    """Build an element. `selector` is like `p.note`, and `aria_label` becomes `aria-label`."""
    name, *classes = selector.split(".")
    given = {"class": " ".join(classes) or None, **attributes}
    pairs = [(key.replace("_", "-"), value) for key, value in given.items() if value is not None]
    opening = Markup("<{}{}>").format(name, join(*(Markup(' {}="{}"').format(*p) for p in pairs)))
    closing = None if name in ("meta", "link", "input") else Markup("</{}>").format(name)
    return join(opening, *children, closing)


def data(value: Any) -> Markup:
    """Embed JSON for the page's script. Without a `<`, nothing in it can end its element."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json")
