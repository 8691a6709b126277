"""Finds the lessons that were learnt in other projects and clearly apply to a query."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

from treering.graph.model import GLOBAL, Memory
from treering.graph.reader import Reader
from treering.service.memories.file_sources import document_of
from treering.service.recall import weights
from treering.service.recall.candidates import Ranking
from treering.service.recall.relevance import evidence

_HITS_SEARCHED, _MOST_LESSONS = 200, 2


def lessons_elsewhere(ranking: Ranking, project: str, private: Sequence[str]) -> list[Memory]:
    """Returns them best first, from the projects that the caller may read.

    A project whose name, or a former one, matches a pattern in `private` neither gives nor gets any.
    """
    if ranking.query.vector is None:
        return []
    reader = ranking.reader
    sharing = {name for name in (project, *reader.project_names()) if not _is_private(reader, name, private)}
    if project not in sharing or not (others := sharing - {project, GLOBAL}):
        return []
    everywhere = Ranking(reader, ranking.source, ranking.query, ranking.source.lessons())
    slots = everywhere.best(_HITS_SEARCHED)
    clear = everywhere.matches.embedded[slots] & (everywhere.similarity[slots] >= weights.OTHER_PROJECT_SIMILARITY)
    clear &= evidence(everywhere, slots) >= weights.OTHER_PROJECT_EVIDENCE
    found = (reader.find_memory(everywhere.index.ids[slot]) for slot in slots[clear].tolist())
    current = [memory for memory in found if memory and reader.is_current(memory.id) and not memory.archived]
    known = [memory.text for memory in current if memory.project in (project, GLOBAL)]
    lessons: list[Memory] = []
    for memory in current:
        learnt = memory.kind == "lesson" and memory.project in others and not document_of(memory)
        learnt = learnt and not (memory.paths or memory.branch or memory.shared_by)
        learnt = learnt and memory.text not in known and not _is_known(reader, project, memory)
        if learnt and not reader.challengers(memory.id):
            lessons.append(memory)
            known.append(memory.text)
    return lessons[:_MOST_LESSONS]


def _is_private(reader: Reader, name: str, patterns: Sequence[str]) -> bool:
    names = (name, *project.former_names) if (project := reader.find_project(name)) else (name,)
    return any(fnmatchcase(each, pattern) for each in names for pattern in patterns)


def _is_known(reader: Reader, project: str, lesson: Memory) -> bool:
    return any(not same.archived for owner in (project, GLOBAL) for same in reader.with_text(owner, lesson.text))
