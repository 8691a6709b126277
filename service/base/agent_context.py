"""What an agent puts into its model's context by itself, which its adapter states and an injection allows for."""

from __future__ import annotations

from typing import NamedTuple


class AgentContext(NamedTuple):
    """The defaults describe an agent of which nothing is known, and which is therefore told everything."""

    repository_files: str = ""
    """A regular expression for the rules files that it loads, by their path in the repository."""
    home_files: str = ""
    """The same for those in its own folder, by their whole path."""
    follows_imports: bool = False
    """It also loads the files that those name with `@path`."""
    keeps_injections: bool = True
    """False if it drops what a hook added once the turn is over, so that each turn must be told the rules again."""
    reuses_session_ids: bool = False
    """A session keeps its id when the user starts afresh."""
