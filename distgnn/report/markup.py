"""The only place where text becomes markup. Whatever is not `Html` already is escaped."""

import json
from html import escape
from typing import Any


class Html(str):
    """Markup that is safe as it is."""


Content = str | None


def join(*children: Content) -> Html:
    return Html("".join(c if isinstance(c, Html) else escape(c) for c in children if c))


def tag(selector: str, /, *children: Content, **attributes: Any) -> Html:
    """`selector` is a name with any classes, as `p.note`. `aria_label` stands for `aria-label`."""
    name, *classes = selector.split(".")
    given = {"class": " ".join(classes) or None, **attributes}
    opening = name + "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"'
        for key, value in given.items()
        if value is not None
    )
    closing = "" if name in ("meta", "link", "input") else f"</{name}>"
    return Html(f"<{opening}>{join(*children)}{closing}")


def data(value: Any) -> Html:
    """JSON for the page's script. Without a `<`, nothing in it can end its element."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return tag("script", Html(text), type="application/json")
