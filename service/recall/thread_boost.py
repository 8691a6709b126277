"""Boosts a memory for who said it, when, and what was said around it in its thread."""

from __future__ import annotations

import numpy as np

from treering.service.recall import weights
from treering.service.recall.candidates import Ranking, Reason
from treering.service.store.documents import name_code
from treering.service.store.search_index import NONE, Slots, TurnTrait

SEEDS = 64
_NEIGHBOURS = np.array(weights.NEIGHBOUR_TURNS, np.float32)
_FORMS = np.array(
    [sum(w for trait, w in weights.TURN_TRAITS.items() if trait & traits) for traits in range(16)], np.float32
)
_TIMED_FORMS = _FORMS + np.array(
    [weights.TELLS_TIME_WHEN_ASKED * bool(t & TurnTrait.TELLS_TIME) for t in range(16)], np.float32
)


def boost_named_authors_and_dates(ranking: Ranking) -> None:
    """Boosts what was written by the authors, or on the days, that the query names."""
    index, query = ranking.index, ranking.query
    for place, (name, clear) in enumerate(query.authors.items()):
        theirs = np.flatnonzero(index.author.values == name_code(name))
        weight = weights.AUTHOR if len(query.authors) == 1 else weights.FIRST_OF_SEVERAL_AUTHORS * (place == 0)
        ranking.boost(theirs, weight if clear else weights.POSSIBLE_AUTHOR, Reason.AUTHOR)
        ranking.named[theirs] += weights.NAMED_AUTHOR_EVIDENCE * clear
    if query.periods:
        days = index.day.values
        earliest, latest = int(days.min(initial=2**30)), int(days.max(initial=0))
        gains = np.zeros(len(days), np.float32)
        for first, last in query.periods:
            if first <= latest and last + weights.SOON_AFTER_DAYS >= earliest:
                gains[(days > last) & (days <= last + weights.SOON_AFTER_DAYS) & (gains == 0)] = weights.SOON_AFTER_DATE
                gains[(days >= first) & (days <= last)] = weights.DATE
        dated = np.flatnonzero(gains)
        ranking.boost(dated, gains[dated], Reason.DATE)
        # What was stored today has its date by default, which says nothing of its subject.
        ranking.named[dated] += weights.NAMED_DATE_EVIDENCE * (index.thread.values[dated] != NONE)


def boost_thread_neighbours(ranking: Ranking, wanted: int) -> None:
    """Boosts the turns around the best hits, since an answer seldom repeats the words that led to it."""
    index, keywords = ranking.index, ranking.matches.row_keywords
    seeds = ranking.best(max(SEEDS, wanted))
    threads = index.thread.values
    turns = seeds[threads[seeds] != NONE]
    if not len(turns):
        return
    pool = np.unique(np.concatenate((seeds, _around(ranking, turns).ravel())))
    pool = pool[pool != NONE]
    around = _around(ranking, pool)
    exists, thread = around != NONE, threads[pool]
    in_thread = thread != NONE

    own = np.maximum(ranking.base[pool], 0)
    from_neighbours = _NEIGHBOURS @ (np.maximum(ranking.base[around], 0) * exists)
    groups = np.unique(thread, return_inverse=True)[1]
    best = np.zeros(len(pool), np.float32)
    np.maximum.at(best, groups, own)
    held = ranking.matches.held
    with_previous = held[pool] | (held[around[0]] * exists[0])
    window = keywords.coverage(with_previous | np.bitwise_or.reduce(held[around] * exists))
    form = (_TIMED_FORMS if ranking.query.asks_when else _FORMS)[index.traits.values[pool]]
    news = weights.NOVELTY * np.log1p(np.minimum(index.news.values[pool], weights.MAX_NOVEL_TERMS))

    as_turn = from_neighbours + weights.BEST_IN_THREAD * best[groups] + form + news
    alone = (
        (weights.NO_THREAD * float(_NEIGHBOURS.sum()) + weights.BEST_IN_THREAD) * own
        + weights.NOVELTY
        + weights.TURN_TRAITS[TurnTrait.OPENS] / 2
    )
    covered = weights.COVERAGE_WITH_PREVIOUS * keywords.coverage(with_previous) + weights.COVERAGE_IN_WINDOW * window
    ranking.scores[pool] += np.where(in_thread, as_turn, alone) + covered
    ranking.reasons[pool[from_neighbours > 1]] |= Reason.THREAD.value
    nearby = (ranking.similarity[around] * exists).max(axis=0) - ranking.similarity[pool]
    ranking.support[pool] += in_thread * (
        weights.NEIGHBOUR_EVIDENCE * np.maximum(nearby, 0) + weights.WINDOW_EVIDENCE * window
    )


def _around(ranking: Ranking, slots: Slots) -> Slots:
    """Returns the previous two and next two slots of each turn as four rows, with NONE past a thread's end."""
    rows = []
    for step in ranking.index.previous.values, ranking.index.following.values:
        near = step[slots]
        rows += [near, np.where(near == NONE, NONE, step[near])]
    return np.array(rows)
