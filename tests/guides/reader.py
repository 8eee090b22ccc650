"""Follows a page of the docs as a reader would, in this process."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest

from distgnn.cli.main import main

DOCS = Path(__file__).parents[2] / "docs"
_BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n)?^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_FILE_NAME = re.compile(r"# (\S+\.\w+)\n")


def follow(page, folder, monkeypatch):
    """Run the page's code blocks in order, in `folder`. Return the names that its Python left.

    A block that begins with `# NAME.EXT` is saved as that file. Other `python` blocks are the cells
    of one notebook, and each line of an `sh` block is a distgnn command. A block without a language
    shows output. One after `<!-- not run: REASON -->` is passed over.
    """
    notebook = ModuleType("__main__")
    monkeypatch.chdir(folder)
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    monkeypatch.setattr(sys, "path", [str(folder), *sys.path])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for skipped, language, text in _BLOCK.findall((DOCS / page).read_text()):
        if skipped or not language:
            continue
        if name := _FILE_NAME.match(text):
            (folder / name[1]).write_text(text)
        elif language == "python":
            exec(compile(text, page, "exec"), vars(notebook))
        else:
            assert language == "sh", f"{page}: a {language} block must begin with its file's name"
            for line in text.replace("\\\n", " ").splitlines():
                if words := shlex.split(line, comments=True):
                    _run(words, monkeypatch)
    return vars(notebook)


def _run(words, monkeypatch):
    assert words[0] == "distgnn", f"only distgnn's commands can be run, not {words[0]}"
    monkeypatch.setattr(sys, "argv", words)
    with pytest.raises(SystemExit) as ended:
        main()
    assert not ended.value.code, f"{shlex.join(words)}: {ended.value.code}"
