import gc
import os
import signal
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from support.api import Api, running
from support.fake_encoder import FakeEncoder
from support.forked_service import ForkedService
from support.processes import command_line

from treering.embeddings.encoder import DEFAULT_MODEL
from treering.embeddings.encoder.loader import load_encoder
from treering.errors import TreeringError
from treering.eval import postgres, scratch_service

# `--quick` leaves out the tests that have one of these markers. pyproject.toml describes each.
NOT_QUICK = ("postgres", "real_model", "browser", "slow")
# A test that uses one of these fixtures, directly or through another fixture, gets the marker by itself.
MARKER_OF_FIXTURE = {"postgres_programs": "postgres", "browser": "browser", "anywhere": "slow"}

# Read before `scratch_home` clears the environment.
NAMED_POSTGRES = os.environ.get(postgres.VARIABLE)

# A shell's background job ignores Ctrl-C, and so would every process that a test starts and then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help=f"use the fake encoder, and leave out the tests marked {', '.join(NOT_QUICK)}",
    )


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the files that have the most tests
    config.addinivalue_line("filterwarnings", "ignore:The 'alias' attribute with value")  # as the service does


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames and metafunc.definition.get_closest_marker("both_backends"):
        metafunc.parametrize("backend", ["folder", pytest.param("postgres", marks=pytest.mark.postgres)])


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(config, items):
    for item in items:
        for fixture in MARKER_OF_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARKER_OF_FIXTURE[fixture])
    if config.getoption("quick"):
        left_out = {item for item in items if any(mark.name in NOT_QUICK for mark in item.iter_markers())}
        config.hook.pytest_deselected(items=[item for item in items if item in left_out])
        items[:] = [item for item in items if item not in left_out]
    # Workers take whole files in this order, so none should be left with a long one at the end.
    slow = Counter(item.path for item in items if item.get_closest_marker("slow") or item.get_closest_marker("browser"))
    items.sort(key=lambda item: (-slow[item.path], item.path))


def pytest_collection_finish():
    """Spares the garbage collector the modules and the tests, which it would otherwise walk again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def scratch_home(tmp_path_factory):
    """Nothing touches the real home folder but the model cache, so that the model is downloaded once."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME") or str(caches / "huggingface"))
        agents = ("CLAUDE_", "CODEX_", "COPILOT_", "GEMINI_", "OPENCLAW_", "PI_")  # these can move an agent's settings
        for name in [name for name in os.environ if name.startswith(("TREERING_", "XDG_", *agents))]:
            patch.delenv(name)
        home = tmp_path_factory.mktemp("home")
        patch.setenv("HOME", str(home))
        patch.setenv("TREERING_HOME", str(home / "treering"))
        yield home


def remembering(encoder):
    """Has the model run once for each text, since most recur in other tests and on the other back end."""
    if session := getattr(encoder, "_session", None):
        run = cache(lambda ids: session.run(["vector"], {"ids": np.frombuffer(ids, np.int64)[None]}))
        encoder._session = SimpleNamespace(run=lambda _, given: run(given["ids"].tobytes()))
    return encoder


@pytest.fixture(scope="session", autouse=True)
def one_model(scratch_home, pytestconfig):
    """All services in this process share one encoder, because loading the real default model is most of a start.

    With `--quick` it is the fake encoder.
    """
    loaded = {}

    def load(model, *, runtime="onnx", **options):
        if model == DEFAULT_MODEL and pytestconfig.getoption("quick"):
            return FakeEncoder()
        if model != DEFAULT_MODEL:
            return load_encoder(model, runtime=runtime, **options)
        if runtime not in loaded:
            loaded[runtime] = remembering(load_encoder(model, runtime=runtime, **options))
        return loaded[runtime]

    load(DEFAULT_MODEL)  # a service that had to download it first would answer from keywords alone
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("treering.service.store.maintenance.load_encoder", load)
        patch.setattr("treering.service.features.admin.doctor.load_encoder", load)
        yield


@pytest.fixture(scope="session", autouse=True)
def no_wait_for_the_disk():
    """Only a power cut could tell that this process syncs nothing."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture(scope="session", autouse=True)
def forked_scratch_services(pytestconfig):
    """The measurements' services are forked, unless one has to be started with a limit."""
    start = scratch_service.launch

    def launch(home, environment, log, before_exec=None):
        if before_exec or pytestconfig.getoption("quick"):
            return start(home, environment, log, before_exec)
        return ForkedService(["--port", "0"], {**environment, "TREERING_HOME": str(home.path)}, log.name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scratch_service, "launch", launch)
        patch.setattr("treering.eval.stress.process.launch", launch)
        yield


@pytest.fixture(scope="session", autouse=True)
def no_treering_process_when_quick(pytestconfig):
    """The fake encoder exists only in this process, so a service in another one would load the real model."""
    start = subprocess.Popen.__init__

    def guarded(process, args, *more, **options):
        if "-m treering" in " ".join(map(str, args if isinstance(args, list | tuple) else [args])):
            pytest.fail("This test runs Treering as a process, so it needs `@pytest.mark.slow`.")
        start(process, args, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("quick"):
            patch.setattr(subprocess.Popen, "__init__", guarded)
        yield


def shared_folder(tmp_path_factory):
    """Each test has a project in it, and none may get another's lessons."""
    folder = tmp_path_factory.mktemp("shared")
    (folder / "config.toml").write_text('private_projects = ["*"]\n')
    return folder


@pytest.fixture(scope="session")
def shared(tmp_path_factory, scratch_home):
    with running(shared_folder(tmp_path_factory)) as service:
        yield service


@pytest.fixture(scope="session")
def shared_on_postgres(tmp_path_factory, scratch_home, cluster):
    with running(shared_folder(tmp_path_factory), cluster.new_database()) as service:
        yield service


@pytest.fixture
def backend():
    return "folder"


@pytest.fixture
def api(backend, request):
    """A project of its own in a service that all tests share. Tests that write to `global` use `fresh`."""
    shared = request.getfixturevalue("shared" if backend == "folder" else "shared_on_postgres")
    return Api(shared.app, shared.http, request.node.nodeid[-200:])


@pytest.fixture
def fresh(backend, request, tmp_path):
    url = None if backend == "folder" else request.getfixturevalue("database_url")
    with running(tmp_path / "data", url) as service:
        yield service


@pytest.fixture(scope="module")
def anywhere(tmp_path_factory):
    """The command line, with a service process of the test module's own already running."""
    with command_line(tmp_path_factory.mktemp("cli")) as cli:
        cli.with_service().text("projects")
        yield cli


@pytest.fixture(scope="session")
def postgres_programs():
    try:
        return postgres.find_binaries(NAMED_POSTGRES)
    except TreeringError as error:
        if NAMED_POSTGRES:
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def cluster(postgres_programs):
    with postgres.scratch_cluster(postgres_programs, synced=False) as started:
        yield started


@pytest.fixture
def database_url(cluster):
    """A new, empty database in a real PostgreSQL."""
    return cluster.new_database()
