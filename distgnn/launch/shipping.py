"""The code that goes to a cluster: source files, and nothing else that lies among them."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import distgnn


def staged_modules(folder: Path, own: Iterable[str]) -> list[str]:
    """Copies of distgnn and of the user's `own` files and packages, for Ray's `py_modules`."""
    staged = []
    for module in [Path(distgnn.__file__).parent, *map(Path, own)]:
        for source in module.rglob("*.py") if module.is_dir() else [module]:
            target = folder / source.relative_to(module.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        staged.append(str(folder / module.name))
    return staged
