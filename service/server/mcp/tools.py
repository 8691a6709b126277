"""The MCP tools. Each is a call to the service, worded for a model: few arguments, and short text in reply."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import Annotated, Any, Literal, NamedTuple

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ListRootsResult, Tool, ToolAnnotations
from pydantic import BaseModel, ConfigDict, Field

from treering import __version__
from treering.errors import InvalidInput, NotFound, TreeringError
from treering.graph.model import GLOBAL, Certainty, Kind
from treering.service.base import limits
from treering.service.client import workplace
from treering.service.client.session import Session, without_none
from treering.service.client.transport import Json
from treering.service.server.mcp import render, workspace
from treering.service.text.future_times import local_future

Project = Annotated[str, Field(description="Default: this repository's")]
Branch = Annotated[str, Field(description="Its name, if this is only about an unmerged branch")]

INSTRUCTIONS = (
    "Treering is this project's memory, shared across sessions and agents. Call recall before starting a task. "
    "Remember decisions with their reasons, and lessons. When something stored is no longer true, supersede it."
)
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
# Codex asks before each call of a writing tool that may reach the outside world, and `codex exec` refuses it.
_ADDS = ToolAnnotations(destructive_hint=False, open_world_hint=False)
_ACTIONS = {"doing": "claim", "done": "done", "abandoned": "abandon", "deferred": "defer", "todo": "reopen"}


class Caller(NamedTuple):
    """Whom a call is for."""

    session: Session
    project: str | None
    root: str | None = None
    """The top of its repository, against which file paths are resolved. Over HTTP there is none."""
    doubt: str = ""
    """Why `project` may not be the one that the user means."""

    def post(self, path: str, project: str, **fields: object) -> Json:
        """Sends a POST for the project named, or else the caller's."""
        return self.session.post(path, project=project or self.project, **fields)

    def get(self, path: str, project: str, **query: object) -> Json:
        """Sends a GET for the project named, or else the caller's."""
        return self.session.get(path, project=project or self.project, **query)

    def here(self, project: str) -> Json:
        """Returns its folder and branch, if they are this process's."""
        return workplace.here(self.session, project or self.project) if self.root else {}


Connect = Callable[[Context, ListRootsResult], Caller]


# One event of the `plan` tool. A docstring would become part of the tool's schema.
class EventToPlan(BaseModel):
    model_config = ConfigDict(extra="forbid")

    title: str
    description: str = ""
    acceptance: list[str] = []
    depends_on: list[str] = []
    parent: str = ""
    force: bool = False


class ToolServer(MCPServer):
    """An MCP server whose tool schemas hold only what a model needs, since an agent sends them in every request."""

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        return [tool.model_copy(update={"input_schema": _compact(tool.input_schema)}) for tool in tools]

    async def run_on(self, received: Any, replies: Any) -> None:
        """Serves one client over a pair of the SDK's message streams."""
        await self._lowlevel_server.run(received, replies, self._lowlevel_server.create_initialization_options())


def create_server(connect: Connect, agent: Callable[[], str], *, asks_roots: bool = False) -> ToolServer:
    """Builds the MCP server with its tools, whose docstrings are the descriptions that a model reads.

    `agent` gives the name under which callers claim events, unless they give one.
    """
    # The tools never change, so no client need subscribe to that.
    server = ToolServer(
        "treering", version=__version__, instructions=INSTRUCTIONS, log_level="WARNING", subscriptions=False
    )
    list_roots = workspace.roots_of if asks_roots else lambda: workspace.NO_ROOTS

    def caller_of(ctx: Context, roots: Annotated[ListRootsResult, Resolve(list_roots)]) -> Caller:
        with _as_tool_error():
            return connect(ctx, roots)

    Resolved = Annotated[Caller, Resolve(caller_of)]

    def tool(name: str, annotations: ToolAnnotations) -> Callable[[Callable[..., str]], None]:
        def register(function: Callable[..., str]) -> None:
            @wraps(function)
            def answer(caller: Caller, project: str, **arguments: object) -> str:
                with _as_tool_error():
                    text = function(caller, project=project, **arguments)
                return text if project or not caller.doubt else render.in_doubt(text, caller.project, caller.doubt)

            description = " ".join((function.__doc__ or "").split())
            server.tool(name, description=description, annotations=annotations, structured_output=False)(answer)

        return register

    @tool("recall", _READS)
    def recall(
        caller: Resolved, task: str = "", file: str = "", budget: int = limits.DEFAULT_BUDGET, project: Project = ""
    ) -> str:
        """What you must know for a task: rules, decisions, what was rejected and why, earlier changes, files to open.
        task is an event's id or title, or free text; file asks why a path is as it is; budget is in tokens."""
        fields = caller.session.rooted(file=file or None, root=caller.root if file and not project else None)
        session, own = caller.session, caller.project
        fields |= {"project": project or own, "task": task or (None if file else ""), "budget": budget}
        ask = partial(workplace.recall_at, session, caller.here(project), **fields)
        try:
            return render.pack(ask(other_lessons=True))
        except InvalidInput:  # a 0.2.0 server refuses that field
            return render.pack(ask())

    @tool("search", _READS)
    def search(caller: Resolved, query: str, limit: int = 10, all_projects: bool = False, project: Project = "") -> str:
        """Find current memories and events by meaning and keyword. Give an id to read that one in full."""
        if render.is_short_id(query):
            with suppress(NotFound):  # then it is just a word
                query = caller.get("/resolve", project, name=query)["id"]
        if render.is_id(query):
            return render.details(caller.get(f"/{'events' if query[0] == 'e' else 'memories'}/{query}", project))
        where = {"scope": "all"} if all_projects else caller.here(project)
        return render.hits(caller.get("/search", project, q=query, limit=limit, **where))

    @tool("remember", _ADDS)
    def remember(
        caller: Resolved,
        text: str,
        kind: Kind = "fact",
        certainty: Annotated[
            Certainty, Field(description="confirmed: the user said it, or a check passed")
        ] = "inferred",
        rule: Annotated[bool, Field(description="Show it in every session. Only at the user's word")] = False,
        files: list[str] = [],  # noqa: B006  (never changed; None would double the schema)
        paths: Annotated[list[str], Field(description="If it holds only in these folders or globs")] = [],  # noqa: B006
        branch: Branch = "",
        personal: Annotated[bool | None, Field(description="Kept from teammates. Default: preferences")] = None,
        project: Annotated[str, Field(description=f"Default: this repository's. '{GLOBAL}' is for all")] = "",
    ) -> str:
        """Store one thing that a later session should know, worded to stand alone, with its reason."""
        fields: Json = {"kind": kind, "certainty": certainty, "priority": "P0" if rule else None, "files": files}
        fields = caller.session.rooted(**fields, root=caller.root if files and not project else None)
        session, own = caller.session, caller.project
        if caller.root:
            fields |= workplace.limits_said(session, text, project or own)
            paths, branch = [*map(workplace.from_root, paths)], branch and workplace.noted_branch(session, branch)
        fields |= without_none(paths=paths or None, branch=branch or None, personal=personal)
        return render.stored(caller.post("/memories", project, text=text, **fields))

    @tool("supersede", _ADDS)
    def supersede(caller: Resolved, id: str, text: str, reason: str, branch: Branch = "", project: Project = "") -> str:
        """Replace the memory with this id, which no longer holds, by a new text. Lists work built on the old one."""
        found = caller.get("/resolve", project, name=id, type="memory")["id"]
        session, own = caller.session, caller.project
        said = workplace.branch_said(session, project or own, text, reason) if caller.root else None
        fields = {
            "reason": reason,
            "branch": workplace.noted_branch(session, branch) if caller.root and branch else branch or said,
        }
        return render.stored(caller.post(f"/memories/{found}/supersede", project, text=text, **fields))

    @tool("next", _READS)
    def next_event(caller: Resolved, budget: int = limits.DEFAULT_BUDGET, project: Project = "") -> str:
        """The ready event (unit of work) that unblocks the most, with all you must know for it."""
        return render.next_event(caller.get("/next", project, budget=budget, **caller.here(project)))

    @tool("plan", _ADDS)
    def plan(caller: Resolved, events: list[EventToPlan], project: Project = "") -> str:
        """Add events, all or none. depends_on and parent take ids, or titles, also of earlier events in the list."""
        drafts = [event.model_dump(exclude_defaults=True) for event in events]
        return render.planned(caller.post("/events/batch", project, events=drafts))

    @tool("report", _ADDS)
    def report(
        caller: Resolved,
        event: str,
        status: Literal["doing", "done", "abandoned", "deferred", "todo"],
        text: Annotated[str, Field(description="done: what was chosen and why. Otherwise the reason")] = "",
        constraints: Annotated[list[str], Field(description="What later work must respect")] = [],  # noqa: B006
        rejected: Annotated[list[str], Field(description="Each as 'option: why not'")] = [],  # noqa: B006
        until: Annotated[str, Field(description="deferred: a date, or a span like 3d")] = "",
        agent_name: Annotated[str, Field(description="If several agents share this connection")] = "",
        project: Project = "",
    ) -> str:
        """Claim (doing), finish, abandon, defer or reopen (todo) an event, given by id or title."""
        if status in ("done", "abandoned") and not text.strip():
            raise ToolError(f"`text` is empty. Say {'what was chosen and why' if status == 'done' else 'why'}.")
        found = caller.get("/resolve", project, name=event, type="event")["id"]
        fields: Json = {} if status == "doing" else {"reason": text}
        if status == "done":
            fields = {"outcome": text, "constraints": constraints, "rejected": rejected}
        elif status == "deferred":
            fields["until"] = local_future(until or None)
        # Only a named agent is held to its claim: one that reconnects has another default name.
        name = agent_name or (agent() if status == "doing" else None)
        return render.reported(caller.post(f"/events/{found}/{_ACTIONS[status]}", project, agent=name, **fields))

    return server


@contextmanager
def _as_tool_error() -> Iterator[None]:
    """Lets the model read our errors. Of any other it is told only that the tool failed."""
    try:
        yield
    except TreeringError as error:
        raise ToolError(str(error)) from error


def _compact(schema: dict[str, Any], definitions: dict[str, Any] | None = None) -> dict[str, Any]:
    """Drops a schema's titles and empty defaults, and inlines its references, which some agents cannot follow."""
    definitions = schema.get("$defs", definitions) or {}
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema:  # an optional value, which is left out rather than sent as null
        schema = schema["anyOf"][0] | {key: value for key, value in schema.items() if key != "anyOf"}
    compact = {key: value for key, value in schema.items() if key not in ("title", "$defs", "additionalProperties")}
    if not compact.get("default"):
        compact.pop("default", None)
    if "properties" in compact:
        compact["properties"] = {name: _compact(field, definitions) for name, field in compact["properties"].items()}
    if "items" in compact:
        compact["items"] = _compact(compact["items"], definitions)
    return compact
