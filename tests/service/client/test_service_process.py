"""The service as a process that users never manage: started, raced for, killed, upgraded and stopped."""

import json
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.processes import command_line, is_alive, wait_until

import treering
from treering import Client

pytestmark = pytest.mark.slow


@pytest.fixture
def cli(tmp_path):
    with command_line(tmp_path) as cli:
        yield cli


@pytest.fixture
def demo(cli, tmp_path):
    """A command line whose temporary folder is its own, so that what is left in it can be seen."""
    (tmp_path / "tmp").mkdir()
    return cli.using(TMPDIR=tmp_path / "tmp")


def leftovers(demo):
    return list(Path(demo.variables["TMPDIR"]).glob("treering*"))


def test_three_writers_with_no_service_running_store_everything_through_one(cli):
    def write(writer):
        return [cli.json("remember", f"Writer {writer} notes fact {number}")["id"] for number in range(8)]

    with ThreadPoolExecutor(3) as pool:
        written = {key for keys in pool.map(write, "ABC") for key in keys}
    assert len(written) == 24
    assert {memory["id"] for memory in cli.json("list", "--memories")["memories"]} == written
    log = (cli.home / "service.log").read_text()
    assert log.count(" serves ") == 1
    assert "error" not in log.lower()


def test_a_long_outcome_survives_kill_9_and_an_open_client_carries_on(cli):
    outcome = " ".join(f"Step {number} 保留了这一句。" for number in range(200))
    assert len(outcome.encode()) > 5000
    with Client(home=cli.with_service().home, project="p") as client:
        event = client.add_event("Migrate the orders").id
        killed = cli.address.pid
        cli.text("report", "done", event, "-", stdin=outcome.encode())
        cli.kill_service()
        assert cli.json("status")["running"] is False
        assert cli.json("show", event)["outcome"] == outcome
        assert client.event(event).outcome == outcome
        assert client.status().pid != killed


def test_an_upgrade_restarts_the_service_and_the_older_install_leaves_it_alone(cli, tmp_path):
    package = tmp_path / "newer" / "treering"
    shutil.copytree(Path(treering.__file__).parent, package, ignore=shutil.ignore_patterns("eval"))
    source = package / "__init__.py"
    source.write_text(source.read_text().replace(f'"{treering.__version__}"', '"999.0.0"'))
    newer = cli.using(PYTHONPATH=package.parent)

    memory = cli.with_service().json("remember", "Written before the upgrade")
    before = cli.address
    assert "The next command restarts it" in newer.run("status").err
    result = newer.run("show", memory["id"])
    assert "Written before the upgrade" in result.out
    assert "restarting as 999.0.0" in result.err
    after = cli.address
    assert after.version == "999.0.0"
    wait_until(lambda: not is_alive(before.pid))

    assert cli.json("list", "--memories")["total"] == 1
    assert cli.address == after


def test_status_and_stop_start_nothing(cli):
    assert "not running" in cli.text("status")
    assert cli.json("stop") == {"stopped": False, "pid": None}
    assert not cli.home.exists()


def test_serve_is_found_by_other_commands_refuses_a_twin_and_ends_on_stop(cli):
    with cli.start("serve", "--json") as service:
        try:
            place = json.loads(service.stdout.readline())
            cli.text("add", "One event")
            status = wait_until(lambda: (now := cli.json("status"))["status"] != "starting" and now)
            assert (status["status"], status["events"]) == ("ok", 1)
            assert (status["pid"], status["url"]) == (service.pid, place["url"])
            assert cli.home.stat().st_mode & 0o077 == 0

            twin = cli.run("serve")
            assert twin.code == 1
            assert f"already served by pid {service.pid}" in twin.err

            assert cli.json("stop") == {"stopped": True, "pid": service.pid}
            assert service.wait() == 0
        finally:
            service.kill()
    assert cli.json("status")["running"] is False


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli.run("serve", "--port", port)
    assert result.code == 1
    assert f"Port {port} is already in use" in result.err


def test_a_failed_start_gives_its_cause(cli):
    cli.home.mkdir()
    (cli.home / "config.toml").write_text('runtime = "abacus"')
    result = cli.run("list")
    assert result.code == 1
    assert "could not start: The setting `runtime` is wrong" in result.err


def test_a_data_folder_that_is_a_file_is_named(cli):
    cli.home.write_text("")
    result = cli.run("list")
    assert result.code == 1
    assert f"{cli.home} cannot be used: it is a file" in result.err


def test_the_demo_prints_a_pack_and_leaves_nothing_behind(demo):
    with demo.start("demo") as process:
        address = wait_until(lambda: next((path for home in leftovers(demo) for path in home.glob("*.json")), None))
        pid = json.loads(address.read_text())["pid"]
        out = process.communicate()[0].decode()
    assert process.returncode == 0
    pack = out.partition("$ treering recall")[2]
    assert [line for line in pack.splitlines() if line.startswith("## ")] == [
        f"## {name}" for name in ("Rules", "Task", "Decisions", "Rejected", "Related")
    ]
    assert pack.count("A signed JWT") == 1
    assert 'Postgres. (replaces "Refresh tokens are kept in Redis' in pack
    assert "LDAP" in pack and "密钥每 90 天轮换一次" in pack
    assert "webhook" not in pack
    assert leftovers(demo) == []
    assert not demo.home.exists()
    wait_until(lambda: not is_alive(pid))


def test_the_demo_can_keep_its_folder_but_not_its_service(demo):
    shown = demo.json("demo", "--keep", "--project", "billing", "--budget", 300)
    assert "Whole cents" in shown["pack"]["text"]
    assert shown["pack"]["tokens"] <= shown["pack"]["budget"] == 300
    assert leftovers(demo) == [Path(shown["home"])]
    assert demo.using(TREERING_HOME=shown["home"]).json("status")["running"] is False


@pytest.mark.parametrize("order", [signal.SIGINT, signal.SIGTERM], ids=lambda order: order.name)
def test_an_interrupted_demo_cleans_up(demo, order):
    with demo.start("demo") as process:
        address = wait_until(lambda: next((path for home in leftovers(demo) for path in home.glob("*.json")), None))
        pid = json.loads(address.read_text())["pid"]
        process.send_signal(order)
        err = process.communicate()[1]
    assert process.returncode == 130
    assert b"Traceback" not in err
    assert leftovers(demo) == []
    wait_until(lambda: not is_alive(pid))


@pytest.mark.parametrize("order", [signal.SIGINT, signal.SIGTERM], ids=lambda order: order.name)
def test_a_stop_during_the_start_is_obeyed_even_where_python_ignores_exceptions(cli, tmp_path, order):
    """Imports run many such callbacks. This one gets the signal just as the application is being imported."""
    (tmp_path / "sitecustomize.py").write_text(f"""
import signal, sys

class Signalling:
    def __del__(self):
        signal.raise_signal({order.value})

class Finder:
    def find_spec(name, path, target=None):
        if name == "treering.service.app":
            Signalling()
            sys.exit("The start went on.")

sys.meta_path.insert(0, Finder)
""")
    result = cli.using(PYTHONPATH=tmp_path).run("serve")
    assert result.code == 0, result.err
    assert cli.address is None
