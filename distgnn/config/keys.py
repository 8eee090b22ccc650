"""Refusing a key that no job has. It needs no torch, so a command can do it at once."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from distgnn.config.files import suggestion
from distgnn.errors import JobError

SECTIONS = ("data", "model", "train", "cluster")
PLAIN_KEYS = ("task", "cache_dir", "run_dir")


def refuse_unknown_keys(settings: Mapping[str, Any], known: Mapping[str, Sequence[str]]) -> None:
    """`known` has each section's keys. Those of `search` are left to `search_section`."""

    def refuse(prefix: str, key: object, siblings: Sequence[str]) -> JobError:
        homes = [f"{section}.{key}" for section in SECTIONS if key in known[section]]
        nearest = suggestion(key, siblings).replace("mean ", f"mean {prefix}")
        hint = f" Did you mean {homes[0]}?" if homes else nearest
        if prefix == "model.":
            hint += own_model_hint(settings["model"].get("name"), key)
        return JobError(f"Unknown key {prefix}{key}.{hint or f' Use {either(siblings)}.'}")

    for name, section in settings.items():
        if name not in (top := [*SECTIONS, "search", *PLAIN_KEYS]):
            raise refuse("", name, top)
        if name in SECTIONS and section is not None:
            if not isinstance(section, Mapping):
                raise JobError(
                    f"{name} is {reprlib.repr(section)}, but must be a section of keys, "
                    f"such as {name}.{known[name][0]}."
                )
            for key in section:
                if key not in known[name]:
                    raise refuse(f"{name}.", key, known[name])


def search_section(given: Any, known: Sequence[str]) -> dict[str, Any]:
    """Return the keys of `search` that are set, and refuse an unknown one."""
    if not isinstance(given, Mapping | None):
        raise JobError(
            f"search is {reprlib.repr(given)}, but must be a section of keys, such as search.space."
        )
    section = {key: value for key, value in (given or {}).items() if value is not None}
    for key in section:
        if key not in known:
            hint = suggestion(key, known).replace("mean ", "mean search.")
            raise JobError(
                f"Unknown key search.{key}.{hint} Use {', '.join(known)}; the job keys to tune go "
                "under search.space or search.grid."
            )
    return section


def own_model_hint(model_name: object, key: object) -> str:
    """Say where the key belongs, if the model is the user's own: one named module:Class."""
    if isinstance(model_name, str) and ":" in model_name:
        return f" To pass it to your model's constructor, write model.args.{key}."
    return ""


def either(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"
