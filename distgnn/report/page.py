"""One self-contained page, and its building blocks. Text that is not `Markup` is escaped."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from markupsafe import Markup

import distgnn

_SCRIPTS = ("chart.js", "picker.js", "page.js")
SIGNATURE = "Drawn by distgnn"
Content = str | None


@dataclass(frozen=True)
class Section:
    title: str
    body: Markup

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")


@dataclass(frozen=True)
class Number:
    """A table cell that sorts by `value`. `bar`, from 0 to 1, draws a bar beside the text."""

    text: str
    value: float
    bar: float | None = None


def page(title: str, subtitle: str, lead: Markup, sections: Iterable[Section | None]) -> bytes:
    present = [section for section in sections if section]
    script = "".join(map(_asset, _SCRIPTS))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # The browser itself then refuses every request, and every script but ours.
    policy = f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=f"{policy}; img-src data:"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("link", rel="icon", href="data:,"),
        tag("style", Markup(_asset("page.css"))),
    )
    body = tag(
        "body",
        tag("header", tag("h1", title), tag("p.note", subtitle)),
        tag("nav", *(tag("a", s.title, href=f"#{s.anchor}") for s in present)),
        tag("noscript", notice("The plots need JavaScript.")),
        tag(
            "main",
            lead,
            *(tag("section", tag("h2", s.title), s.body, id=s.anchor) for s in present),
        ),
        tag("footer.note", f"{SIGNATURE} {distgnn.__version__}"),
        tag("script", Markup(script)),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n".encode(errors="replace")


def _asset(name: str) -> str:
    return (files("distgnn.report") / "assets" / name).read_text(encoding="utf-8")


def notice(text: str) -> Markup:
    return tag("p.notice", text)


def panel(title: str, *body: Content, note: str | None = None) -> Markup:
    return tag("figure", tag("h3", title), *body, note and tag("figcaption.note", note))


def beside(*panels: Markup | None) -> Markup:
    """Panels side by side, or stacked on a narrow screen."""
    return tag("div.beside", *panels)


def cards(figures: Iterable[tuple[str, str, str]]) -> Markup:
    """Headline figures, each a name, a value and a remark. The first stands out."""
    shown = (
        tag("div", tag("dt", name), tag("dd", value), tag("dd.note", remark))
        for name, value, remark in figures
    )
    return tag("dl.cards", *shown)


def facts(pairs: Iterable[tuple[str, str]]) -> Markup:
    return tag("dl.facts", *(join(tag("dt", name), tag("dd", value)) for name, value in pairs))


def table(headers: Sequence[str], rows: Sequence[Sequence[str | Number]]) -> Markup:
    """A table that a click on a header sorts."""
    numeric = [any(isinstance(row[i], Number) for row in rows) for i in range(len(headers))]
    heads = (
        tag("th.number" if is_number else "th", tag("button", header))
        for header, is_number in zip(headers, numeric, strict=True)
    )
    body = tag("tbody", *(tag("tr", *map(_cell, row)) for row in rows))
    return tag("div.scroll", tag("table.sortable", tag("thead", tag("tr", *heads)), body))


def _cell(cell: str | Number) -> Markup:
    if not isinstance(cell, Number):
        return tag("td", cell)
    bar = None if cell.bar is None else tag("span.bar", style=f"--share:{cell.bar:.3f}")
    return tag("td.number", cell.text, bar, data_value=cell.value)


def count(value: int, bar: float | None = None) -> Number:
    return Number(f"{value:,}", value, bar)


def share(value: float) -> Number:
    return Number(f"{value:.1%}", value, value)


def duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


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
