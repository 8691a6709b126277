"""Prints the installed versions of all that pyproject.toml needs, as pip constraints that hold on any platform."""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def main() -> None:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    groups = project["dependencies"], *project["optional-dependencies"].values()
    waiting = [(line, "") for group in groups for line in group]
    versions: dict[str, str] = {}
    seen: set[tuple[str, str]] = set()
    while waiting:
        line, parent_extra = waiting.pop()
        requirement = Requirement(line)
        if requirement.marker and not requirement.marker.evaluate({"extra": parent_extra}):
            continue  # so what only another system needs is not locked
        name = canonicalize_name(requirement.name)
        versions[name] = metadata.version(name).partition("+")[0]
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                waiting += [(needed, extra) for needed in metadata.requires(name) or ()]
    print("# The versions that `make install` uses. Written by `make lock`.")
    for name, version in sorted(versions.items()):
        print(f"{name}=={version}")


if __name__ == "__main__":
    main()
