"""What can be checked of the TypeScript client without Node. `make typescript` tests the packed client."""

import json
import runpy

from support import ROOT

from treering import __version__

FOLDER = ROOT / "typescript"


def test_the_generated_types_are_current():
    generator = runpy.run_path(str(FOLDER / "generate.py"))
    with generator["SCHEMA"].open(encoding="utf-8") as types:
        assert types.readline() == generator["first_line"](generator["description"]()), "Run `make typescript`."


def test_the_package_has_our_version_and_its_lock_names_no_registry():
    assert json.loads((FOLDER / "package.json").read_text())["version"] == __version__
    packages = json.loads((FOLDER / "package-lock.json").read_text())["packages"]
    assert packages and [name for name, package in packages.items() if "resolved" in package] == []
