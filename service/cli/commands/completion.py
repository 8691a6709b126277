"""The `completion` command, which prints a shell's completion script."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace

import shtab

from treering.service.cli import parser, registry
from treering.service.cli.arguments import argument
from treering.service.cli.command import CommandContext, command

_PATHS = {"FILE": shtab.FILE, "PATH": shtab.FILE, "FOLDER": shtab.DIRECTORY, "REPO": shtab.DIRECTORY}


@command(argument("shell", choices=("bash", "zsh", "fish"), help="the shell that the script is for"))
def completion(context: CommandContext, args: Namespace) -> None:
    """Print the script that completes commands, options, values and paths in a shell. Save it again after an upgrade.

    bash:  treering completion bash > ~/.local/share/bash-completion/completions/treering
    zsh:   treering completion zsh > ~/.zfunc/_treering    (with ~/.zfunc in $fpath)
    fish:  treering completion fish > ~/.config/fish/completions/treering.fish
    """
    root = ArgumentParser(prog="treering")
    root.add_argument("--version", action="store_true", help="print the version")
    commands = root.add_subparsers(dest="command")
    for name, (_, summary) in registry.COMMANDS.items():
        for action in parser.add_arguments(commands.add_parser(name, help=summary), registry.load(name)):
            if kind := _PATHS.get(str(action.metavar).partition("|")[0]):
                vars(action)["complete"] = kind
            elif not action.choices:
                action.choices = _values_listed(action.help or "")
    script = shtab.complete(root, args.shell)
    context.reply({"shell": args.shell, "script": script}, script.splitlines())


def _values_listed(help: str) -> list[str] | None:
    """Returns the values in a help text such as "memory or event". The service checks them, so the parser has none."""
    values = re.split(", | or ", re.sub(r" \(.*?\)", "", help))
    return values if len(values) > 1 and all(value.isalnum() for value in values) else None
