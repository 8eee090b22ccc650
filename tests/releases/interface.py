"""Asks whether a documented name still works, using only the command and the public functions.

A name is a line such as "distgnn predict --out", "key train.lr", "key gcn: model.name",
"job cora-gcn" or "python Run.predict(top)".
"""

import inspect
import io
import re
import runpy
import signal
import sys
from contextlib import redirect_stdout
from functools import cache, reduce
from unittest.mock import patch

import distgnn
import distgnn.nn

NO_DATA = "/no-such-data"


def command(*arguments):
    """Run `distgnn` in this process. Returns its exit status or error message, and its output."""
    handler, output, status = signal.getsignal(signal.SIGTERM), io.StringIO(), 0
    try:
        with patch.object(sys, "argv", ["distgnn", *arguments]), redirect_stdout(output):
            runpy.run_module("distgnn", run_name="__main__")
    except SystemExit as exit:
        status = exit.code or 0
    finally:
        signal.signal(signal.SIGTERM, handler)
    return status, output.getvalue()


@cache
def flags(*words):
    """Empty if there is no such command."""
    status, output = command(*words, "--help")
    return set() if status else set(re.findall(r"--[a-z][\w-]*", output))


def exists(name):
    kind, *words = name.split()
    if kind == "distgnn":
        path = [word for word in words if not word.startswith("--")]
        return {"--help", *words} - set(path) <= flags(*path)
    if kind == "python":
        return _is_in_python(*words[0].removesuffix(")").split("("))
    if kind == "job":  # a valid job gets as far as looking for its data
        return NO_DATA in _error("prepare", words[0])
    if words[1:] == ["model.name"]:
        return NO_DATA in _error("prepare", "demo-gnamrff", f"model.name={words[0].rstrip(':')}")
    # No key takes this value, so a known key is refused too, but for another reason.
    verb = "tune" if words[-1].startswith("search.") else "prepare"
    return "unknown key" not in _error(verb, "demo-gnamrff", f"{words[-1]}=[[[]]]").lower()


@cache
def _error(verb, job, *overrides):
    return str(command(verb, job, f"data.path={NO_DATA}", *overrides)[0])


def _is_in_python(path, argument=None):
    value = reduce(lambda owner, name: getattr(owner, name, None), path.split("."), distgnn)
    if value is None or argument in (None, "self"):
        return value is not None
    parameters = inspect.signature(value).parameters
    if argument == "overrides":  # callers never write the name of **overrides
        return any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return argument in parameters
