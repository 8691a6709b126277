"""Importing files as the clients do, into a service in this process."""

from types import SimpleNamespace

from treering.errors import InvalidInput, NotFound
from treering.service.client import upload


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def load(api, path):
    files = [{"name": source.name, "text": source.text} for source in upload.read(path, print)]
    return api.post("/import", project=api.project, files=files)


def import_path(api, path):
    """Imports a file or a folder as the command line and the Python client do."""

    def call(method, route, **arguments):
        response = api.http.request(method, route, **arguments)
        if error := {404: NotFound, 422: InvalidInput}.get(response.status_code):
            raise error(response.json()["detail"], skipped=response.json().get("skipped"))
        return response.raise_for_status().json()

    session = SimpleNamespace(
        get=lambda route, **query: call("GET", route, params=query),
        post=lambda route, **body: call("POST", route, json=body),
        remote_url="",
        home=api.app.home,
    )
    return upload.import_documents(session, api.project, path)


def everything(api):
    return api.get("/memories", project=api.project, limit=500)["memories"]


def current(api):
    return [memory for memory in everything(api) if memory["current"]]
