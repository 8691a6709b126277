"""The in-memory index of one project's commits and files, in the arrays that the history ranking reads."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from treering.embeddings.bm25 import KeywordIndex, RowSelection
from treering.embeddings.columns import Column
from treering.embeddings.terms import terms
from treering.graph.commits import renames_of, subject_of
from treering.graph.model import Memory

Numbers = NDArray[np.intp]
Flags = NDArray[np.bool_]

_PATH_WORD = re.compile(r"[\w./-]+", re.ASCII)
_TEST_PATH = re.compile(r"test|spec", re.IGNORECASE)
_DOC_PATH = re.compile(r"\.(?:mdx?|rst|txt|adoc)$|(?:^|/)docs?\b", re.IGNORECASE)


@dataclass(frozen=True)
class CommitTable:
    """The live commits, newest first, so that a commit's position is its age. It is valid until the next change.

    A touch is one commit changing one file. Touches are sorted by commit, and name the file by its present path.
    """

    rows: Numbers  # of each commit in the keyword indexes
    messages: RowSelection
    subjects: RowSelection
    touch_commit: Numbers
    touch_file: Numbers
    touch_rank: Numbers  # 1 for the latest touch of its file, 2 for the one before
    citing: Numbers
    cited: Numbers
    in_tree: Flags  # for each file
    paths: RowSelection
    names: RowSelection


class CommitIndex:
    """Commits may be added in any order. Each has a row, and each path that was ever seen has a file number."""

    def __init__(self) -> None:
        self.commits: list[Memory] = []
        self.messages, self.subjects = KeywordIndex(), KeywordIndex()
        self.message_length = Column(np.float32)
        self.files: list[str] = []
        self.paths, self.names = KeywordIndex(), KeywordIndex()
        self.name_length = Column(np.float32)  # the distinct terms in a file's name
        self.folder, self.stem = Column(np.intp), Column(np.intp)  # files that share one have the same number
        self.is_test, self.is_doc = Column(np.bool_), Column(np.bool_)
        self._rows: dict[str, int] = {}
        self._file_numbers: dict[str, int] = {}
        self._part_numbers: dict[str, int] = {}
        self._by_name: defaultdict[str, list[int]] = defaultdict(list)
        self._time, self._live = Column(np.float64), Column(np.bool_)
        self._touch_row, self._touch_file = Column(np.intp), Column(np.intp)
        self._renames: dict[int, list[tuple[int, int]]] = {}
        self._citations: set[tuple[str, str]] = set()
        self._tree: list[int] | None = None
        self._table: CommitTable | None = None

    def __contains__(self, commit_id: str) -> bool:
        return commit_id in self._rows

    @property
    def times(self) -> NDArray[np.float64]:
        """When each row's commit was made."""
        return self._time.values

    def add(self, commit: Memory) -> None:
        """Indexes a commit, or makes it live again."""
        self._table = None
        if (row := self._rows.get(commit.id)) is not None:
            self._live[row] = True
            return
        row = self._rows[commit.id] = len(self.commits)
        self.commits.append(commit)
        self.messages.add(words := terms(commit.text))
        self.subjects.add(terms(subject_of(commit)))
        self.message_length.append(len(words))
        self._time.append(commit.created_at.timestamp())
        self._live.append(True)
        for path in commit.files:
            self._touch_row.append(row)
            self._touch_file.append(self._file_number(path))
        if renames := renames_of(commit):
            self._renames[row] = [(self._file_number(old), self._file_number(new)) for old, new in renames]

    def remove(self, commit_id: str) -> None:
        """Leaves a commit out of every later table."""
        if (row := self._rows.get(commit_id)) is not None:
            self._live[row], self._table = False, None

    def cite(self, citing_id: str, cited_id: str) -> None:
        """Notes that one commit names another."""
        self._citations.add((citing_id, cited_id))
        self._table = None

    def set_tree(self, paths: Iterable[str]) -> None:
        """Sets the files that HEAD has. Until it is called, every touched file counts as present."""
        self._tree, self._table = [self._file_number(path) for path in paths], None

    def number_in_tree(self, path: str) -> int | None:
        """Returns a file's number, or None if HEAD does not have it."""
        number = self._file_numbers.get(path)
        return number if number is not None and self.table().in_tree[number] else None

    def files_under(self, path: str) -> list[int]:
        """Returns the numbers of a file, or of the files in a folder. A bare name matches in any folder."""
        if path in self._file_numbers:
            return [self._file_numbers[path]]
        folder, ending = f"{path.rstrip('/')}/", f"/{path}"
        return [number for number, file in enumerate(self.files) if file.startswith(folder) or file.endswith(ending)]

    def files_written_in(self, text: str) -> list[list[int]]:
        """Returns, for each path or file name that a text spells out, the numbers of the files that it may mean."""
        written = (word.rstrip(".").removeprefix("./") for word in dict.fromkeys(_PATH_WORD.findall(text)))
        found = (
            [
                number
                for number in self._by_name.get(word.rpartition("/")[2], ())
                if f"/{self.files[number]}".endswith(f"/{word}") or word.endswith(f"/{self.files[number]}")
            ]
            for word in written
            if not word.isalpha() or not word.islower()  # a plain word is not taken for a script of that name
        )
        return [numbers for numbers in found if numbers]

    def table(self) -> CommitTable:
        """Returns the arrays of the live commits, which are built once after each change."""
        if self._table is None:
            self._table = self._build_table()
        return self._table

    def _build_table(self) -> CommitTable:
        live = self._live.values
        rows = np.flatnonzero(live)
        rows = rows[np.argsort(-self._time.values[rows], kind="stable")]
        position = np.full(len(live), -1)
        position[rows] = np.arange(len(rows))

        commit = position[self._touch_row.values]
        touches = np.flatnonzero(commit >= 0)
        touches = touches[np.argsort(commit[touches], kind="stable")]
        commit, file = commit[touches], self._touch_file.values[touches]
        file = self._present_paths(commit, file, position)
        by_file = np.argsort(file, kind="stable")
        rank = np.empty(len(file), np.intp)
        rank[by_file] = np.arange(1, len(file) + 1) - np.searchsorted(file[by_file], file[by_file])

        pairs = [[self._rows[end] for end in pair] for pair in self._citations if pair[0] in self and pair[1] in self]
        citations = position[np.array(sorted(pairs), np.intp).reshape(-1, 2)]
        citing, cited = citations[(citations >= 0).all(axis=1)].T
        in_tree = np.zeros(len(self.files), np.bool_)
        in_tree[file if self._tree is None else self._tree] = True
        selections = self.messages.select(live), self.subjects.select(live)
        file_selections = self.paths.select(in_tree), self.names.select(in_tree)
        return CommitTable(rows, *selections, commit, file, rank, citing, cited, in_tree, *file_selections)

    def _present_paths(self, commit: Numbers, file: Numbers, position: Numbers) -> Numbers:
        """Follows each rename back in time, so that a path which was later reused keeps its own history."""
        present, followed = np.arange(len(self.files)), file.copy()
        renaming = sorted((position[row], row) for row in self._renames if position[row] >= 0)
        starts: Sequence[int] = np.searchsorted(commit, [at for at, _ in renaming], side="right").tolist()
        for (_, row), start, end in zip(renaming, starts, [*starts[1:], len(file)], strict=False):
            old, new = np.array(self._renames[row]).T
            present[old] = present[new]
            followed[start:end] = present[file[start:end]]
        return followed

    def _file_number(self, path: str) -> int:
        if (number := self._file_numbers.get(path)) is None:
            number = self._file_numbers[path] = len(self.files)
            self.files.append(path)
            folder, _, name = path.rpartition("/")
            self.paths.add(terms(path))
            self.names.add(name_terms := terms(name.rpartition(".")[0] or name))
            self.name_length.append(max(len(set(name_terms)), 1))
            self.folder.append(self._part_numbers.setdefault(folder, len(self._part_numbers)))
            self.stem.append(self._part_numbers.setdefault(name.partition(".")[0] or name, len(self._part_numbers)))
            self._by_name[name].append(number)
            self.is_test.append(bool(_TEST_PATH.search(path)))
            self.is_doc.append(bool(_DOC_PATH.search(path)))
        return number
