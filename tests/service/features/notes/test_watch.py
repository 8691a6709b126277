import pytest
from support.api import Api
from support.notes import change, current, save, settle, stepped, without_section

MEMORY = "## Storage\nInvoices are kept in Postgres.\n\n## Deploys\nThey go through staging first.\n"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with stepped(tmp_path_factory.mktemp("watch")) as api:
        yield api


@pytest.fixture
def api(service, request):
    return Api(service.app, service.http, request.node.name)


def watch(api, path):
    return api.ok("POST", "/watches", {"project": api.project, "path": str(path)})


def unwatch(api, path):
    return api.http.delete("/watches", params={"project": api.project, "path": str(path)}).status_code


def knows(api, words):
    return any(words in text for text in current(api))


@pytest.mark.slow
def test_a_file_is_followed_across_restarts_until_it_is_removed(tmp_path):
    save(file := tmp_path / "MEMORY.md", MEMORY)
    with stepped(tmp_path / "data") as api:
        assert watch(api, file)["created"] == 2
    change(file, "Postgres", "SQLite")
    with stepped(tmp_path / "data") as api:
        settle(api, 2)
        assert (knows(api, "SQLite"), knows(api, "Postgres")) == (True, False)
        assert [each["path"] for each in api.get("/watches")["watches"]] == [str(file)]
        assert unwatch(api, file) == 200
        change(file, "SQLite", "DuckDB")
        settle(api)
        assert knows(api, "SQLite")


def test_half_saved_and_renamed_files_lose_nothing(api, tmp_path):
    save(file := tmp_path / "MEMORY.md", MEMORY)
    watch(api, tmp_path)
    before = current(api)
    for length in 0, 20, 60:
        save(file, MEMORY[:length])
        settle(api)
        assert current(api) == before
    file.unlink()
    settle(api, 3)
    save(tmp_path / "MEMORY.md.tmp", MEMORY.replace("staging", "canary"))
    (tmp_path / "MEMORY.md.tmp").rename(file)
    settle(api)
    assert (knows(api, "canary"), len(current(api))) == (True, 2)
    assert api.get("/memories", project=api.project)["total"] == 3


def test_a_folder_gains_and_loses_files_and_entries(api, tmp_path):
    save(file := tmp_path / "MEMORY.md", MEMORY)
    watch(api, tmp_path)
    save(tmp_path / "缓存.md", "## 缓存\n我们使用内存缓存，因为速度更快。\n", "gbk")
    save(file, without_section(MEMORY, "staging"))
    settle(api)
    assert (knows(api, "内存缓存"), knows(api, "staging")) == (True, False)
    file.unlink()
    settle(api)
    assert (knows(api, "内存缓存"), knows(api, "Postgres")) == (True, False)


def test_a_guessed_encoding_is_named(api, tmp_path):
    save(tmp_path / "cache.md", "## 缓存\n".encode() + b"It is in memory \xff\n")
    assert "line 2 has the byte 0xFF" in " ".join(watch(api, tmp_path)["warnings"])


def test_bad_paths_are_refused(api, tmp_path):
    save(tmp_path / "image.md", bytes(range(256)) * 2 + bytes(40))
    api.app.home.notes.mkdir(exist_ok=True)
    for status, path in (
        (404, tmp_path / "none"),
        (422, "docs"),
        (422, api.app.home.notes),
        (422, tmp_path / "image.md"),
    ):
        api.refused(status, "POST", "/watches", {"project": api.project, "path": str(path)})
    assert unwatch(api, tmp_path) == 404
    assert api.get("/watches", project=api.project)["watches"] == []
