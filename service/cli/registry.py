"""The table of commands: each one's `module:function` in `commands/`, and its summary for `treering --help`."""

from __future__ import annotations

from importlib import import_module
from typing import cast

from treering.service.cli.command import Command

GROUPS = {
    "Recall": {
        "recall": ("recall:recall", "print what must be known for a task, within a token budget"),
        "search": ("search:search", "find memories and events by meaning and by keyword"),
        "list": ("list:list_", "show the events as a tree, or the memories"),
        "show": ("show:show", "show one event or memory in full"),
        "history": ("show:history", "show every version and change of an event or memory"),
        "eval": ("eval:eval_", "score your own questions on your own store"),
    },
    "Plan and work": {
        "add": ("events:add", "add an event: a unit of work"),
        "edit": ("events:edit", "change an event, or a memory's labels"),
        "dep": ("events:dep", "add or remove a dependency"),
        "split": ("events:split", "split an event into parts"),
        "next": ("next:next_", "pick the ready event that unblocks the most, with its pack"),
        "report": ("report:report", "mark an event doing, done or abandoned, or reopen it"),
    },
    "Run the plan": {
        "plan": ("plan:plan", "turn a Markdown outline or a goal into events"),
        "run": ("run:run", "hand ready events to an executor until nothing is ready"),
        "inbox": ("inbox:inbox", "list the questions for a person, and answer them"),
        "lint": ("lint:lint", "find what is untidy in the plan"),
        "graph": ("graph:graph", "print the events as Mermaid or DOT"),
        "ui": ("ui:ui", "open the web page"),
    },
    "Knowledge": {
        "remember": ("memories:remember", "store a fact, decision, rule or lesson"),
        "supersede": ("memories:supersede", "replace a memory with a newer version, and say why"),
        "forget": ("forget:forget", "erase for good a memory, an event, a session, an import or a span of time"),
        "import": ("import_:import_", "import a repository, rules files, task graphs, transcripts or an export"),
        "imports": ("imports:imports", "list what was imported, and undo an import"),
    },
    "Upkeep": {
        "garden": ("garden:garden", "count memories by confidence stage, and list those about to be archived"),
        "review": ("review:review", "settle possible conflicts, and promote shared lessons"),
        "confirm": ("memories:confirm", "vouch for a memory"),
        "restore": ("backup:restore", "bring an archived memory back, or a store from its backup"),
    },
    "Files and sharing": {
        "notes": ("notes:notes", "show where the project's Markdown folder is"),
        "watch": ("notes:watch", "keep indexing other Markdown, such as MEMORY.md or docs/adr"),
        "export": ("export:export", "write a project, or the whole store, to a file that `import` reads"),
        "sync": ("sync:sync", "share the project's memory through its git repository"),
    },
    "Agents": {
        "setup": ("setup:setup", "add the MCP server and the hooks to your coding agents"),
        "activity": ("activity:activity", "show what each prompt was given and why, and what each session taught"),
        "mark": ("activity:mark", "mark an item wrong, noisy or useful, which ranking learns from"),
        "unmark": ("activity:unmark", "take back a mark or an undo"),
        "undo": ("activity:undo", "take back what was learnt, and restore what it replaced"),
        "handoff": ("handoff:handoff", "print the hand-off note: where the last session left off"),
        "compress": ("compress:compress", "shrink a log or a command's output, keeping every distinct error"),
        "mcp": ("mcp:mcp", "serve MCP on stdin and stdout"),
        "hook": ("setup:hook", "answer an agent's hook; `setup` installs it"),
    },
    "Privacy": {
        "pause": ("pause:pause", "stop capturing sessions, in all projects or in one"),
        "resume": ("pause:resume", "capture sessions again"),
        "exclude": ("pause:exclude", "never capture the sessions in a folder"),
    },
    "Projects and the service": {
        "demo": ("demo:demo", "see a pack from a small example, in a scratch folder"),
        "init": ("projects:init", "name this project and set its goal"),
        "projects": ("projects:projects", "list, rename, merge or delete projects"),
        "status": ("status:status", "say whether the service runs, and where"),
        "address": ("address:address", "print the service's URL for another program, and start it if need be"),
        "serve": ("serve:serve", "run the service in the foreground"),
        "stop": ("serve:stop", "stop the service"),
        "completion": ("completion:completion", "print the completion script for bash, zsh or fish"),
    },
    "Looking after the store": {
        "doctor": ("doctor:doctor", "check the store, and repair what can be repaired"),
        "backup": ("backup:backup", "write the whole store to a file, while it runs; `restore FILE` brings it back"),
        "migrate": ("migrate:migrate", "move the store to PostgreSQL, or back"),
        "token": ("token:token", "create, list and revoke the tokens of a team's server"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}


def load(name: str) -> Command:
    """Imports a command. Only the one that runs is imported, so that every command starts fast."""
    module, attribute = COMMANDS[name][0].split(":")
    return cast(Command, getattr(import_module(f"{__package__}.commands.{module}"), attribute))
