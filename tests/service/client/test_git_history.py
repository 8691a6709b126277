import os
import subprocess

import pytest
from support.git_history import SessionOf, commit, git, new_repository

from treering.errors import InvalidInput, LimitExceeded, NotFound, Unreachable
from treering.service.base import git_command, limits
from treering.service.client import history
from treering.service.client.git_repository import GitRepository, NotARepository
from treering.service.client.history import import_history, preview_history

START = 1_700_000_000


@pytest.fixture
def repo(tmp_path):
    return new_repository(tmp_path / "shop")


@pytest.fixture
def five(repo):
    """The hashes of five commits, oldest first, each of which adds a file."""
    return [commit(repo, f"Retry the webhook of provider {n}", f"src/{n}/hook.py", at=START + n) for n in range(5)]


def load(api, folder, **options):
    return import_history(SessionOf(api), api.project, folder, **options)


def stored(api):
    """The current commits by hash, oldest first."""
    with api.app.store.read() as reader:
        commits = sorted(reader.commits_in(api.project), key=lambda each: each.created_at)
    return {each.ref: each for each in commits if not each.retracted}


def clone(repo, name, *options):
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(repo.parent, "clone", *options, repo.as_uri(), name)
    return repo.parent / name


def test_an_import_with_nothing_new_runs_one_command_and_one_request(api, repo, five, monkeypatch):
    assert load(api, repo / "src")[:3] == (five[-1], 5, 5)
    assert [list(each.files) for each in stored(api).values()] == [[f"src/{n}/hook.py"] for n in range(5)]
    commands, run, session = [], subprocess.run, SessionOf(api)
    monkeypatch.setattr(subprocess, "run", lambda words, **options: commands.append(words) or run(words, **options))
    assert import_history(session, api.project, repo).unchanged == 5
    assert (len(commands), session.requests) == (1, ["GET /commits/head"])


def test_an_interrupted_import_has_the_newest_and_resumes(api, repo, five, monkeypatch):
    monkeypatch.setattr(history, "_FIRST_BATCH", 2)

    def interrupt(text):
        if "2 of 5" in text:
            raise Unreachable("Gone.")

    with pytest.raises(Unreachable):
        load(api, repo, progress=interrupt)
    assert list(stored(api)) == five[3:]
    assert load(api, repo)[1:4] == (5, 3, 2)


def test_a_depth_is_kept_and_can_be_raised(api, repo, five):
    assert preview_history(repo, depth=2).commits == 2
    assert load(api, repo, depth=2).truncated
    new = commit(repo, "Send the invoice by mail", "mail.py")
    report = load(api, repo)
    assert (report.depth, report.withdrawn, list(stored(api))) == (2, 0, [*five[3:], new])
    assert not load(api, repo, depth=6).truncated
    assert list(stored(api)) == [*five, new]
    with pytest.raises(InvalidInput, match="depth"):
        load(api, repo, depth=0)


def test_a_rewritten_history_is_followed_and_a_worktree_keeps_its_commits(api, repo, five):
    load(api, repo)
    git(repo, "reset", "--hard", five[2])
    other = commit(repo, "Queue the webhooks instead", "queue.py")
    assert load(api, repo).withdrawn == 2
    assert list(stored(api)) == [*five[:3], other]
    git(repo, "worktree", "add", "--detach", "../side", five[-1])
    load(api, repo.parent / "side")
    load(api, repo)
    assert list(stored(api)) == [*five, other]


def test_a_parent_is_earlier_than_its_child_whatever_the_clocks_said(repo):
    times = [START, START, START, START - 500, 4_000_000_000, START + 9]
    made = [commit(repo, "Change", at=at) for at in times]
    commits = GitRepository(repo).commits(10)
    assert [each.hash for each in commits] == made[::-1]
    assert [int(each.time.timestamp()) for each in commits] == [START + 9, *[START] * 5]
    assert len({each.time for each in commits}) == 6
    assert GitRepository(repo).commits(3) == commits[:3]


def test_a_merge_touches_what_it_brings_and_an_edited_rename_is_found(repo):
    (repo / "old.py").write_text("".join(f"line {n}\n" for n in range(50)))
    commit(repo, "Start")
    git(repo, "switch", "--create", "side")
    git(repo, "mv", "old.py", "new.py")
    commit(repo, "Rename", "new.py")
    git(repo, "switch", "main")
    commit(repo, "Other work", "other.py")
    git(repo, "merge", "side")
    reader = GitRepository(repo)
    assert reader.changes(reader.commits(9))[reader.head] == (["new.py"], {"old.py": "new.py"})


def test_a_shallow_clones_end_touches_nothing_and_deepening_is_noticed(api, repo, five):
    shallow = clone(repo, "shallow", "--depth=2")
    assert load(api, shallow).shallow
    assert [list(each.files) for each in stored(api).values()] == [[], ["src/4/hook.py"]]
    import_history(session := SessionOf(api), api.project, shallow)
    assert session.requests == ["GET /commits/head"]
    git(shallow, "fetch", "--unshallow")
    assert load(api, shallow).created == 3
    commit(repo, "Send the invoice by mail", "mail.py")
    assert load(api, clone(repo, "shallower", "--depth=1")).withdrawn == 0


@pytest.mark.parametrize("knows_no_lazy_fetch", [True, False])
@pytest.mark.parametrize(("kept", "with_files"), [("blob:none", 7), ("tree:0", 0), ("tree:1", 1)])
def test_a_partial_clone_fetches_nothing(api, repo, five, monkeypatch, kept, with_files, knows_no_lazy_fetch):
    git(repo, "mv", "src/0/hook.py", "moved.py")
    commit(repo, "Move the first webhook", "moved.py")
    commit(repo, "Say how to run it", "README")
    partial = clone(repo, "partial", "--bare", f"--filter={kept}")
    contact = repo.parent / "contacted"
    git(partial, "config", "remote.origin.uploadpack", f"touch '{contact}'; git-upload-pack")
    git(partial, "config", "protocol.file.allow", "always")
    if not knows_no_lazy_fetch:
        monkeypatch.delitem(git_command._VARIABLES, "GIT_NO_LAZY_FETCH")
    assert load(api, partial).created == 7
    assert sum(bool(each.files) for each in stored(api).values()) == with_files
    assert not contact.exists()
    git(partial, "show", "HEAD")
    assert contact.exists()


def test_settings_and_variables_change_nothing_and_no_configured_program_runs(api, repo, five, monkeypatch):
    (repo / ".gitattributes").write_text("* diff=own filter=own\n")
    (repo / ".mailmap").write_text("Somebody Else <test@example.invalid>\n")
    head = commit(repo, "Explain the retries", "src/0/hook.py")
    git(repo, "worktree", "add", "../side")
    program, ran = repo.parent / "program", repo.parent / "ran"
    program.write_text(f"#!/bin/sh\ntouch '{ran}'\n")
    program.chmod(0o755)
    for name in [
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.own.textconv",
        "filter.own.clean",
        "gpg.program",
    ]:
        git(repo, "config", name, program)
    for name, value in {"log.showSignature": "true", "color.ui": "always", "i18n.logOutputEncoding": "UTF-16"}.items():
        git(repo, "config", name, value)
    monkeypatch.setenv("GIT_DIR", str(new_repository(repo.parent / "other") / ".git"))
    assert load(api, repo).created == 6
    last = stored(api)[head]
    assert (last.text, last.author, len(last.files)) == ("Explain the retries", "Test", 3)
    assert not ran.exists()


def test_odd_names_encodings_and_sizes_in_a_sha256_repository(api, tmp_path):
    repo = new_repository(tmp_path / "naïve shop", "--object-format=sha256")
    odd = commit(repo, "Add the odd files", '中文 "x".py', "-a\nb", "M", os.fsdecode(b"caf\xe9"))
    message = "Répare le café".encode("latin-1")
    git(repo, "-c", "i18n.commitEncoding=latin1", "commit", "--allow-empty", "--message", message)
    names = [f"many/{n}" for n in range(limits.LIST_ITEMS + 1)]
    huge = commit(repo, "Vendor it all\n\n" + "Because of reasons. " * 11_000, *names)
    assert load(api, repo).created == 3
    commits = stored(api)
    assert {'中文 "x".py', "M", "caf\ufffd"} < set(commits[odd].files) and len(commits[odd].files) == 4
    assert list(commits.values())[1].text == "Répare le café"
    assert len(commits[huge].files) == limits.LIST_ITEMS


def test_batches_are_divided_for_a_proxy_with_a_small_limit(api, repo, five):
    session = SessionOf(api)
    post = session.post

    def limited(path, **fields):
        if len(fields["commits"]) > 2:
            raise LimitExceeded("Too large.")
        return post(path, **fields)

    session.post = limited
    assert import_history(session, api.project, repo).created == 5


def test_an_empty_repository_and_what_is_none(api, repo, tmp_path, monkeypatch):
    assert load(api, repo)[:2] == (None, 0)
    with pytest.raises(NotARepository):
        load(api, tmp_path)
    with pytest.raises(NotFound, match="not a folder"):
        load(api, tmp_path / "missing")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NotFound, match="Git cannot be run"):
        load(api, repo)
