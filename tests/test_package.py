import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_built_wheel_holds_every_module_and_finds_its_jobs(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("distgnn", "jobs", "tests"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["distgnn"]
    for module in (ROOT / "distgnn").rglob("*.py"):
        assert (site / module.relative_to(ROOT)).is_file()
    script = (
        "from distgnn.config.files import shipped_jobs; print(*shipped_jobs().values(), sep='\\n')"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    found = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    jobs = [Path(line) for line in found.splitlines()]
    assert all(job.is_relative_to(site) for job in jobs)
    assert {job.name for job in jobs} == {job.name for job in (ROOT / "jobs").iterdir()}
