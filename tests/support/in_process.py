"""The command line and the typed client, talking to a service in this process."""

import io
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

from treering.service.cli.dispatch import dispatch
from treering.service.client.api import Client
from treering.service.client.transport import RawReply, Transport


@contextmanager
def connected(api):
    def exchange(_, method, target, payload, write=None):
        if hasattr(payload, "read"):
            payload.seek(0)
            payload = payload.read()
        reply = api.http.request(method, target, content=payload)
        if write and reply.is_success:
            write(reply.content)
            return RawReply(reply.status_code, reply.headers["Treering-Counts"], "")
        return RawReply(reply.status_code, reply.text, "")

    with patch.object(Transport, "_exchange", exchange), patch.object(Transport, "_exchange_once", exchange):
        yield


def run(api, *words):
    """Runs a command in the `Api`'s project."""
    out, err = io.StringIO(), io.StringIO()
    with connected(api), redirect_stdout(out), redirect_stderr(err):
        code = dispatch([*words, "--project", api.project])
    return SimpleNamespace(code=code, out=out.getvalue(), err=err.getvalue())


@contextmanager
def client_of(api):
    with connected(api), Client(project=api.project) as client:
        yield client
