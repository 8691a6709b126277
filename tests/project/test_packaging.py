"""What is built holds all that is in the checkout."""

import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from itertools import chain

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT

LAYERS = ("embeddings", "eval", "graph", "service")
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def source_files(root):
    paths = (path.relative_to(root) for layer in LAYERS for path in (root / layer).rglob("*") if path.is_file())
    return [path for path in paths if not any(part == "__pycache__" or part[0] == "." for part in path.parts)]


def test_every_package_is_listed():
    packages = {".".join(("treering", *path.parent.parts)) for path in source_files(ROOT) if path.name == "__init__.py"}
    assert set(PYPROJECT["tool"]["setuptools"]["packages"]) == {"treering", "treering.integrations", *packages}


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_holds_every_module_and_data_file(tmp_path):
    source = tmp_path / "source"
    for name in ("treering", *LAYERS):
        shutil.copytree(ROOT / name, source / name, symlinks=True)
    for name in ("pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    # With neither --sdist nor --wheel, build makes the wheel from the sdist.
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    built = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert built.returncode == 0, built.stdout + built.stderr

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    top = [path.name for path in (source / "treering").iterdir() if path.is_file()]
    top += [f"integrations/{path.name}" for path in (source / "treering/integrations").glob("*.py")]
    assert packed == {f"treering/{path}" for path in [*top, *source_files(source)]}


def test_the_lock_pins_every_dependency_and_names_no_index():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    assert [line for line in lines if not re.fullmatch(r"[a-z0-9-]+==[\w.]+", line)] == []
    pins = dict(line.split("==") for line in lines)
    project = PYPROJECT["project"]
    for requirement in map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values())):
        if requirement.marker and not requirement.marker.evaluate():
            continue
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin, f"{requirement.name} is not locked: run `make lock`"
        assert pin in requirement.specifier
