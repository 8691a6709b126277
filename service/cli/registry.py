"""The commands. Each line names one as `module:attribute` in this package; only the one that runs is imported."""

from __future__ import annotations

from importlib import import_module
from typing import cast

from treering.service.cli.command import Command

GROUPS = {
    "Recall": {
        "recall": ("finding:recall", "print what must be known for a task, within a token budget"),
        "search": ("finding:search", "find memories and events by meaning and by keyword"),
        "list": ("browsing:list_", "show the events as a tree, or the memories"),
        "show": ("browsing:show", "show one event or memory in full"),
        "history": ("browsing:history", "show every version and change of an event or memory"),
        "eval": ("scoring:eval_", "score your own questions on your own store"),
    },
    "Plan and work": {
        "add": ("planning:add", "add an event: a unit of work"),
        "edit": ("planning:edit", "change an event, or a memory's labels"),
        "dep": ("planning:dep", "add or remove a dependency"),
        "split": ("planning:split", "split an event into parts"),
        "next": ("working:next_", "pick the ready event that unblocks the most, with its pack"),
        "report": ("working:report", "mark an event doing, done or abandoned, or reopen it"),
    },
    "Run the plan": {
        "plan": ("outlining:plan", "turn a Markdown outline or a goal into events"),
        "run": ("running:run", "hand ready events to an executor until nothing is ready"),
        "inbox": ("inbox:inbox", "list the questions for a person, and answer them"),
        "lint": ("linting:lint", "find what is untidy in the plan"),
        "graph": ("drawing:graph", "print the events as Mermaid or DOT"),
        "ui": ("ui:ui", "open the web page"),
    },
    "Knowledge": {
        "remember": ("knowledge:remember", "store a fact, decision, rule or lesson"),
        "supersede": ("knowledge:supersede", "replace a memory with a newer version, and say why"),
        "forget": ("knowledge:forget", "erase a memory or an event for good"),
        "import": ("importing:import_", "import rules files, decision records, task graphs, transcripts or an export"),
    },
    "Upkeep": {
        "garden": ("tending:garden", "show the memories' stages, and what is about to be archived"),
        "review": ("tending:review", "settle possible conflicts, and promote shared lessons"),
        "confirm": ("tending:confirm", "vouch for a memory"),
        "restore": ("tending:restore", "bring an archived memory back, or a store from its backup"),
    },
    "Files and sharing": {
        "notes": ("notes:notes", "show where the project's Markdown folder is"),
        "watch": ("notes:watch", "keep indexing other Markdown, such as MEMORY.md or docs/adr"),
        "export": ("sharing:export", "write a project, or the whole store, to a file that `import` reads"),
        "sync": ("sharing:sync", "share the project's memory through its git repository"),
    },
    "Agents": {
        "setup": ("agents:setup", "add the MCP server and the hooks to your coding agents"),
        "handoff": ("handoff:handoff", "print the baton: where the last session left off"),
        "compress": ("compressing:compress", "shrink a log or a command's output, keeping every distinct error"),
        "mcp": ("mcp:mcp", "serve MCP on stdin and stdout"),
        "hook": ("agents:hook", "answer an agent's hook; `setup` installs it"),
    },
    "Projects and the service": {
        "demo": ("demo:demo", "see a pack from a small example, in a scratch folder"),
        "init": ("projects:init", "name this project and set its goal"),
        "projects": ("projects:projects", "list the projects"),
        "status": ("serving:status", "say whether the service runs, and where"),
        "serve": ("serving:serve", "run the service in the foreground"),
        "stop": ("serving:stop", "stop the service"),
    },
    "Looking after the store": {
        "doctor": ("doctoring:doctor", "check the store, and repair what can be repaired"),
        "backup": (
            "backing_up:backup",
            "write the whole store to a file, while it runs; `restore FILE` brings it back",
        ),
        "migrate": ("migrating:migrate", "move the store to PostgreSQL, or back"),
        "token": ("tokens:token", "create, list and revoke the tokens of a team's server"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}


def load(name: str) -> Command:
    module, attribute = COMMANDS[name][0].split(":")
    return cast(Command, getattr(import_module(f"{__package__}.{module}"), attribute))
