"""Follows `[[title]]` and `[[file#section]]` links. They are resolved when read, so a target may come later."""

from __future__ import annotations

from functools import partial

from treering.graph import traverse
from treering.graph.access_filter import visible
from treering.graph.commits import is_commit
from treering.graph.keys import ANY_NAME, WikiLink, file_of, names_of, wiki_links
from treering.graph.model import GLOBAL, Event
from treering.graph.reader import Reader
from treering.service.text.markdown import without_code


def links_in(text: str) -> list[WikiLink]:
    """Finds the distinct wiki links in a text, outside its code."""
    return list(wiki_links(without_code(text))) if "[[" in text else []


class LinkIndex:
    """The links between memories, in both directions. Use it inside a `read`."""

    def __init__(self, reader: Reader) -> None:
        self._unfiltered = reader

    def outgoing(self, node_id: str) -> list[str]:
        """Returns the ids that a memory links to, in its text or by `links`, each in its newest version."""
        reader = visible(self._unfiltered)
        found = [target for link in self._links(node_id) for target in self._resolve(node_id, link)]
        given = (newest.id for other in reader.targets("links_to", node_id) if (newest := reader.newest(other)))
        return [target for target in dict.fromkeys([*given, *found]) if target != node_id]

    def unresolved(self, node_id: str) -> list[str]:
        """Returns the wiki links in a memory's text that have no target, as they were written."""
        return [link.written for link in self._links(node_id) if not self._resolve(node_id, link)]

    def incoming(self, node_id: str) -> list[str]:
        """Returns the current memories that link to a node, or to a version that it replaced."""
        reader = visible(self._unfiltered)
        versions = traverse.reachable([node_id], partial(reader.targets, "supersedes"))
        found = [source for version in versions for source in reader.sources("links_to", version)]
        for node in filter(None, map(reader.node, versions)):
            names = dict.fromkeys((node.id, *names_of(node), ANY_NAME))
            mentions = (source.id for name in names for source in reader.members("linking to", name))
            found += [source for source in mentions if node_id in self.outgoing(source)]
        return [source for source in dict.fromkeys(found) if source != node_id and reader.is_current(source)]

    def related(self, node_id: str) -> list[str]:
        """Returns the current memories that were linked to a node automatically."""
        reader = visible(self._unfiltered)
        others = (*reader.targets("related_to", node_id), *reader.sources("related_to", node_id))
        return [other for other in others if reader.is_current(other)]

    def _links(self, node_id: str) -> list[WikiLink]:
        memory = self._unfiltered.find_memory(node_id)
        return links_in(memory.text) if memory and not is_commit(memory) else []

    def _resolve(self, source_id: str, link: WikiLink) -> list[str]:
        return self.targets(link, self._unfiltered.memory(source_id).project, source_id)

    def targets(self, link: WikiLink, project: str, source_id: str | None = None) -> list[str]:
        """Returns what a wiki link in a text of this project leads to, oldest first, apart from that text itself."""
        reader = visible(self._unfiltered)
        name = link.name or link.file
        nodes = [reader.node(name), *reader.members("named", name), *reader.with_title(name)]
        within = [node for node in nodes if node and node.project in (project, GLOBAL) and node.id != source_id]
        # The file only chooses among namesakes: an entry keeps its links when it is moved.
        chosen = [node for node in within if link.file and link.file == file_of(node)] or within
        newest = (node if isinstance(node, Event) else reader.newest(node.id) for node in chosen[-5:])
        return [node.id for node in newest if node]
