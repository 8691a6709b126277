"""The port and the owner's key over restarts."""

import socket

import pytest
from support.processes import command_line

from treering import Client
from treering.errors import Conflict
from treering.service.base.home import Home
from treering.service.server.endpoint import open_endpoint


def start(home, port=0):
    listener, key, notice = open_endpoint(home, "127.0.0.1", port)
    with listener:
        return listener.getsockname()[1], key, notice


def test_a_named_port_has_the_same_key_and_does_not_replace_the_usual_port(tmp_path):
    home = Home(tmp_path)
    usual, key, _ = start(home)
    with socket.create_server(("127.0.0.1", 0)) as other:
        named = other.getsockname()[1]
        with pytest.raises(Conflict, match="already in use"):
            start(home, named)
    assert start(home, named) == (named, key, "")
    assert start(home) == (usual, key, "")
    assert home.endpoint.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("damage", ["", "[]", '{"port": "x"}', '{"port": 70000}'])
def test_a_damaged_file_is_replaced(tmp_path, damage):
    home = Home(tmp_path)
    home.endpoint.write_text(damage)
    port, key, _ = start(home)
    assert start(home) == (port, key, "")


@pytest.mark.slow
def test_a_client_with_the_address_and_the_key_outlives_a_restart_and_a_move_is_reported(tmp_path):
    with command_line(tmp_path) as plain:
        cli = plain.using(TREERING_REQUIRE_TOKENS=1)
        cli.text("remember", "Prices are whole cents", "--project", "shop")
        first = cli.address
        with Client(first.url, token=first.key, project="shop") as client:
            assert client.memories().total == 1
            cli.kill_service()
            assert "moved" not in cli.run("projects").err
            assert client.memories().total == 1
        cli.text("stop")
        with socket.create_server(("127.0.0.1", first.port)):
            said = cli.run("projects").err
        assert f"Port {first.port} is already in use. The service has moved to port {cli.address.port}" in said
        assert cli.address.key != first.key
        moved = cli.address
        cli.text("stop")
        assert start(Home(cli.home)) == (moved.port, moved.key, "")
