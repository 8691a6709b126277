"""Finds the earlier changes that a task builds on, and the files that it most likely touches."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from treering.graph.backend import FileHistory
from treering.graph.commits import body_of, subject_of, tagged
from treering.graph.file_history import present_name
from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.service.recall import weights
from treering.service.recall.candidates import Ranking
from treering.service.recall.history.features import HistoryQuery, softmax
from treering.service.recall.history.model import scorer
from treering.service.recall.scorer import Values
from treering.service.schemas.recall import LikelyFile
from treering.service.store.commit_index import CommitIndex
from treering.service.store.history_index import Clues
from treering.service.store.project_history import ProjectHistory
from treering.service.store.snapshots import Snapshot
from treering.service.text.commit_messages import says_something

_MOST_FILES = 10


class EarlierChange(NamedTuple):
    """A commit that a query found."""

    commit: Memory
    share: float  # the probability that this is the commit which the task builds on
    related: float  # the probability that it concerns the same code as the task
    relevant: bool  # whether it belongs in a pack
    why: str


@dataclass
class HistoryHits:
    """What the history has for a query, best first. `files` pairs each file with its probability.

    That is 0 if the query may well be off topic, so that the file is listed but takes no room in the text.
    """

    changes: list[EarlierChange] = field(default_factory=list)
    files: list[tuple[LikelyFile, float]] = field(default_factory=list)


def rank_history(
    snapshot: Snapshot,
    ranking: Ranking,
    text: str,
    project: str | None,
    wanted: int,
    path: str | None = None,
    *,
    wait: bool = True,
) -> HistoryHits:
    """Ranks a project's commits and files, or those of every project. With `path`, only its commits are ranked.

    Without `wait`, a history that would first have to be indexed at length is left out.
    """
    request, found = ranking.query.request, HistoryHits()
    if request.scope == "global" or not (ranking.query.recipe.keyword or ranking.query.recipe.vector):
        return found
    names = snapshot.reader.project_names() if project is None or request.scope == "all" else [project]
    clues = Clues(ranking.query.terms, ranking.query.vector, path)
    readable = [name for name in names if snapshot.history.size(name) and snapshot.reader.find_project(name)]
    for name in snapshot.history.to_rank(readable, project, clues):
        walked = snapshot.history.walk(name, path)
        with snapshot.history.of(name, clues, walked, wait=wait) as history:
            if history and len(history.index.table().rows):
                query = HistoryQuery(history.index, text, ranking.query.terms, _similarities(ranking, history))
                _rank_project(ranking, query, wanted, path, walked, found, with_files=project in (None, name))
    found.changes.sort(key=lambda change: (not change.relevant, -change.share))
    found.files = sorted(found.files, key=lambda pair: -pair[1])[:_MOST_FILES]
    return found


def _rank_project(
    ranking: Ranking,
    query: HistoryQuery,
    wanted: int,
    path: str | None,
    walked: FileHistory | None,
    found: HistoryHits,
    *,
    with_files: bool,
) -> None:
    index, table, reader = query.index, query.index.table(), ranking.reader
    topic = math.inf
    if path is None:
        if ranking.query.recipe.gate:
            topic = float(scorer("topic").score(query.of_query()))
        file_shares: Values = np.zeros(len(index.files))
        if table.in_tree.any():
            file_shares = softmax(np.where(table.in_tree, scorer("files").score(query.of_files()), -np.inf))
        shares = softmax(scorer("commits").score(features := query.of_commits(file_shares)))
        best = np.argsort(-shares, kind="stable")[:wanted]
        related = scorer("related").probability(query.of_found(features, shares, best))
    else:
        file_shares, shares = _story_of(reader, index, query, path, walked)
        best = np.argsort(-shares, kind="stable")[:wanted]
        related = np.ones(len(best))
    on_topic, with_files = topic >= weights.ON_TOPIC_LOGIT, with_files and topic >= weights.LISTED_FILES_LOGIT

    # Among few commits an even share is above any fixed floor, so a commit must also stand out from the others.
    floor = max(weights.MIN_COMMIT_SHARE, min(weights.MIN_LIFT / len(shares), shares.max() / weights.MIN_LIFT))
    for at, chance in zip(best.tolist(), related.tolist(), strict=True):
        if shares[at] > 0:
            commit = reader.memory(index.commits[table.rows[at]].id)
            relevant = on_topic and (path is not None or shares[at] >= floor) and says_something(commit.text)
            why = _why_commit(index, query, at, file_shares)
            found.changes.append(EarlierChange(commit, float(shares[at]), chance, bool(relevant), why))
    for file in np.argsort(-file_shares, kind="stable")[:_MOST_FILES].tolist() if with_files else ():
        if table.in_tree[file] and file_shares[file] >= weights.MIN_LISTED_FILE_SHARE:
            likely = LikelyFile(path=index.files[file], why=_why_file(index, query, file, shares))
            found.files.append((likely, float(file_shares[file]) if on_topic else 0.0))


def _similarities(ranking: Ranking, history: ProjectHistory) -> Values:
    """Returns each commit's calibrated similarity to the query, newest first, with NaN where there is no vector."""
    calibration, vector, source = ranking.query.calibration, ranking.query.vector, ranking.source.vectors
    if calibration is None or vector is None or source is None:
        return np.full(len(history.index.table().rows), np.nan)
    embedded = ~np.isnan(cosines := history.cosines(vector, source))
    # The nearest of a few embedded commits is far from any query, which would make every query look off topic.
    embedded &= embedded.mean() >= weights.MIN_EMBEDDED_SHARE
    return np.where(embedded, calibration.scale(cosines), np.nan)


def _story_of(
    reader: Reader, index: CommitIndex, query: HistoryQuery, path: str, walked: FileHistory | None
) -> tuple[Values, Values]:
    """Returns the shares of a path's files and those that change with them, and of the commits that touched it."""
    table, asked = index.table(), np.zeros(len(index.files))
    asked[index.files_under(path)] = 1
    touching = np.bincount(table.touch_commit, asked[table.touch_file], len(table.rows)) > 0
    if not touching.any():
        return asked * 0, np.zeros(len(table.rows))
    scores = np.where(touching, scorer("commits").score(query.of_commits(asked / asked.sum())), -np.inf)
    for at in np.flatnonzero(touching).tolist():
        commit = index.commits[table.rows[at]]
        scores[at] += weights.COMMIT_GIVES_A_REASON * bool(body_of(commit))
        scores[at] += weights.COMMIT_WAS_REVERTED * bool(reader.supersession(commit.id))
    sizes = np.bincount(table.touch_commit, minlength=len(table.rows))
    if not (walked and (together := _changed_with(reader, index, walked)).any()):
        shares = (touching / np.maximum(sizes, 1))[table.touch_commit]
        together = np.asarray(np.bincount(table.touch_file, shares, len(asked)))
    return together / together.sum(), softmax(scores)


def _changed_with(reader: Reader, index: CommitIndex, walked: FileHistory) -> Values:
    """Returns how much each of HEAD's files has changed together with the walked one, in commits of any age."""
    found, project = np.zeros(len(index.files)), index.commits[0].project
    for path, weight in walked.changed_with.items():
        name = present_name(reader, project, path, lambda each: index.number_in_tree(each) is not None)
        if (number := index.number_in_tree(name)) is not None:
            found[number] += weight
    return found


def _why_commit(index: CommitIndex, query: HistoryQuery, at: int, file_shares: Values) -> str:
    table = index.table()
    touched = table.touch_file[slice(*np.searchsorted(table.touch_commit, [at, at + 1]))]
    reasons = [f"shares {count} of the task's terms"] if (count := query.shared_terms(at)) else []
    if (
        len(touched)
        and file_shares[likeliest := touched[file_shares[touched].argmax()]] >= weights.MIN_SHOWN_FILE_SHARE
    ):
        reasons.append(f"changed {index.files[likeliest]}")
    return f"an earlier change: {', '.join(reasons) or 'recent, or similar in meaning'}"


def _why_file(index: CommitIndex, query: HistoryQuery, file: int, shares: Values) -> str:
    table = index.table()
    reasons = ["the task has its name"] if query.names_file(file) else []
    if len(touching := table.touch_commit[table.touch_file == file]):
        best = index.commits[table.rows[touching[shares[touching].argmax()]]]
        reasons.append(f'changed by {str(best.ref)[:7]} "{subject_of(best)[:80]}"')
    return "; ".join(reasons) or "its path is like the task"


def shown_for(reader: Reader, commit: Memory) -> tuple[Memory, bool] | None:
    """Returns the commit that a pack shows for a hit, and whether it is rejected work.

    A revert stands for what it reverted, and one that was itself reverted stands for nothing.
    """
    is_revert = bool(tagged(commit, "reverts"))
    if reader.supersession(commit.id):
        return None if is_revert else (commit, True)
    targets = [node for node in map(reader.memory, reader.targets("supersedes", commit.id)) if not node.forgotten]
    if original := next((target for target in targets if not tagged(target, "reverts")), None):
        return original, True
    # A revert of a revert brings a change back. Any other revert here names a commit that was not imported.
    return commit, is_revert and not targets and not subject_of(commit).startswith(("Reapply", 'Revert "Revert'))
