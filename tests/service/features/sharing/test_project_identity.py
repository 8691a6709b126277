"""A folder keeps its project, whatever is done to it."""

import shutil
from contextlib import chdir

import pytest
from support.in_process import connected
from support.processes import git, repository
from support.teammates import Teammate

from treering.service.base.project_name import current_project
from treering.service.cli.main import main

FACT = "The warehouse closes at noon"


@pytest.fixture
def at(api):
    return lambda folder: Teammate(api, "Ada", folder)


def test_a_plain_folder_keeps_its_project_through_a_move_git_init_and_a_remote(at, tmp_path):
    (first := tmp_path / "shop").mkdir()
    (first / "main.py").touch()
    at(first).remember(FACT)
    folder = first.rename(tmp_path / "store")
    assert FACT in at(folder).pack("when does the warehouse close")
    git(folder, "init")
    git(folder, "remote", "add", "origin", "https://example.com/team/store.git")
    assert FACT in at(folder).pack("when does the warehouse close")


def test_a_new_folder_is_not_taken_for_a_deleted_one(at, tmp_path):
    names = set()
    for name in "abc":  # many file systems give each the same inode
        (folder := tmp_path / name).mkdir()
        (folder / name).touch()
        names.add(at(folder).project)
        shutil.rmtree(folder)
    assert len(names) == 3


def test_a_fork_is_told_of_its_origins_project_even_if_that_folder_is_gone(at, tmp_path):
    shop = at(repository(tmp_path / "shop"))
    shop.git("commit", "--amend", "--allow-empty", "--message", str(tmp_path))
    shop.remember(FACT)
    (shop.folder / "CLAUDE.md").write_text("- NEVER deploy on Friday\n")
    shop.run("import", "CLAUDE.md")
    for name in "fork", "moved":
        git(tmp_path, "clone", shop.folder, name)
        git(tmp_path / name, "remote", "set-url", "origin", f"https://example.com/{tmp_path.name}/{name}.git")
    fork = at(tmp_path / "fork")
    assert f"treering init {shop.project}`" in fork.run("recall", "anything").err
    fork.remember("The fork ships to Peru")
    assert "seems to be" not in fork.run("recall", "anything").err
    shutil.rmtree(shop.folder)
    moved = at(tmp_path / "moved")
    moved.remember("The remote has changed")
    assert f"projects merge {moved.project} {shop.project}`" in moved.run("recall", "anything").err
    moved.run("projects", "merge", shop.project, "--yes")
    assert FACT in moved.pack("when does the warehouse close")
    (moved.folder / "CLAUDE.md").write_text("- Sign each commit\n")
    assert "No longer a rule: NEVER deploy on Friday" in moved.run("import", "CLAUDE.md").out


def test_a_submodule_has_its_superprojects_rules_and_a_nested_repository_does_not(at, tmp_path):
    shop = at(repository(tmp_path / "shop"))
    shop.remember("Never log a password", priority="P0")
    shop.remember("Never use floats", priority="P0", paths=["billing"])
    shop.git("-c", "protocol.file.allow=always", "submodule", "add", repository(tmp_path / "lib"), "vendor/lib")
    pack = at(shop.folder / "vendor/lib").pack()
    assert "Never log a password" in pack and "floats" not in pack
    assert "Never log" not in at(repository(shop.folder / "scratch")).pack()


@pytest.mark.parametrize("is_repository", [False, True])
def test_a_command_that_only_looks_notes_nothing_and_the_first_write_notes_the_project(
    api, tmp_path, monkeypatch, is_repository
):
    folder, data = tmp_path / "shop", tmp_path / "data"
    repository(folder) if is_repository else folder.mkdir()
    (folder / "AGENTS.md").write_text("- Prices are in cents\n")
    monkeypatch.setenv("TREERING_HOME", str(data))
    with chdir(folder), connected(api):
        for _ in "without a data folder", "with one":
            before = set(tmp_path.rglob("*"))
            for words in "status", "list", "import AGENTS.md --dry-run", "sync --dry-run":
                assert main(words.split()) == 0
            assert set(tmp_path.rglob("*")) == before
            data.mkdir(exist_ok=True)
        assert main(["remember", FACT]) == 0
        project = current_project()
    assert current_project(folder.rename(tmp_path / "store")) == project


def test_a_project_that_the_environment_names_does_not_become_the_folders(api, tmp_path, monkeypatch):
    monkeypatch.setenv("TREERING_HOME", str(api.app.home.path))
    own = current_project(tmp_path)
    with chdir(tmp_path), connected(api), monkeypatch.context() as named:
        named.setenv("TREERING_PROJECT", api.project)
        assert main(["recall", "anything"]) == 0
    assert current_project(tmp_path) == own


def test_commands_in_a_folder_go_by_its_projects_present_name(api, tmp_path, monkeypatch, capsys):
    def said(*words):
        main(words)
        return "".join(capsys.readouterr())

    monkeypatch.setenv("TREERING_HOME", str(api.app.home.path))
    with chdir(tmp_path), connected(api):
        old, new = current_project(), f"renamed-{tmp_path.name}"
        assert f"`treering init {new}`" in said("projects", "rename", new)
        assert "treering import ." in said("search", "zyzzyva")
        said("remember", FACT)
        said("projects", "rename", new)
        assert f" in {new}" not in said("search", FACT)
        assert new in said("list") and old not in said("list")
