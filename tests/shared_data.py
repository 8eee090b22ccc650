"""Real data sets, which are kept beside the checkout and never committed."""

from pathlib import Path

import pytest

_ROOT = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared(relative_path: str) -> Path:
    """The path under `../shared/data`. Skips the test if nothing is there."""
    path = _ROOT / relative_path
    if not path.exists():
        pytest.skip(f"needs real data in ../shared/data/{relative_path}")
    return path
