import re
import shlex
from pathlib import Path

import typer

from distgnn.cli.main import app
from distgnn.config.files import overridden, parse_overrides, shipped_jobs
from distgnn.config.key_names import KEY_NAMES
from distgnn.config.keys import refuse_unknown_keys

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "cluster_configs/README.md"]


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    pages = (str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))
    assert [page for page in pages if f"]({page})" not in readme] == []


def test_every_command_in_a_block_has_real_options_jobs_and_keys():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", " ")
    blocks = "".join(re.findall(r"^```sh\n(.*?)^```$", text, re.S | re.M))
    lines, group = re.findall(r"^distgnn (.*)", blocks, re.M), typer.main.get_command(app)
    assert len(lines) > 40
    for line in lines:
        command, words = group, shlex.split(line, comments=True)
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        job = command.make_context(line, list(words)).params.get("job", "=")
        assert "=" in job or job.endswith(".yaml") or job in shipped_jobs(), line
        overrides = parse_overrides(word for word in words if "=" in word)
        refuse_unknown_keys(overridden({}, overrides), KEY_NAMES)
