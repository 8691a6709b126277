"""Describes in numbers how a turn bears on an earlier statement, for the scorer that detects a change of mind."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from treering.embeddings.terms import terms
from treering.service.features.capture import change_cues as cues
from treering.service.text import claims, quantities, stance
from treering.service.text.quantities import Quantity

Features = dict[str, float]

_LEAST_GROUND = 0.3
_OWN_MEMORIES = 3  # that a decision brings with it, and that share its words
_LAST_WORDS = 6  # the sentences of the previous answer that "it" may refer to
_NEAR = 1  # sentences on each side of the one that matches best
_TERSE, _TERSE_WITH_PRONOUN, _SILENT = 3, 8, 2  # in terms
_WORDY = 30  # a passage with more terms than this touches on any statement by chance
_WORD = re.compile("[a-z]+")
_CODE = re.compile(r"`[^`]+`|\w[_/(<]\w")


@dataclass(frozen=True)
class Exchange:
    """A turn as sentences: the user's own, the agent's before and after them, and the files that it changed."""

    said: tuple[str, ...]
    before: tuple[str, ...] = ()
    reply: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    agreed: bool = False  # what is `said` is the agent's proposal, which the user accepted


class Evidence(NamedTuple):
    """The user's sentences that concern one statement, and what was read from the turn."""

    said: tuple[str, ...]
    features: Features
    named: float  # the share of the statement that the turn names
    value: Quantity | None  # the new one, as a place in the sentences joined by `join`
    told: frozenset[str]  # the numbers that the agent names
    elsewhere: bool  # it may be about another thing
    doubtful: bool  # it may be that, or a thought, an addition or an exception


class _Topic(NamedTuple):
    """The terms of a statement: what it chose, what for, and what it ruled out."""

    choice: frozenset[str]
    subject: frozenset[str]
    banned: frozenset[str]

    @property
    def known(self) -> frozenset[str]:
        """All of them."""
        return self.choice | self.subject | self.banned

    def share(self, found: frozenset[str]) -> float:
        """Returns how much of the statement these terms name. Its choice counts as much as its subject."""
        parts = [_share(self.subject, found)] if self.subject else []
        parts += [bool(self.choice & found)] if self.choice else []
        return sum(parts) / (len(parts) or 1)


def join(sentences: Sequence[str]) -> str:
    """Joins sentences so that no clause runs from one into the next."""
    return " \n".join(sentences)


def weigh(statement: str, exchange: Exchange, uses: Mapping[str, int]) -> Evidence | None:
    """Returns the evidence that a turn changes a statement, or None if nothing in it goes against the statement.

    `uses` counts the memories that have each term. A word that the whole project uses points at no one of them.
    """
    topic = _topic(statement)
    said = _about(topic, exchange.said, _NEAR)
    reply = _about(topic, exchange.reply, _NEAR, echo=stance.words(join(said)))
    texts = join(said), join(reply), join(_about(topic, exchange.before[-_LAST_WORDS:]))
    if _size(stance.words(texts[0])) > _WORDY or not any(topic.known & _terms(text) for text in texts):
        return None
    if not (topic.choice or topic.banned or _size(topic.subject) > 1):  # it says too little to be gone against
        return None
    pair = _Pair(statement, topic, *texts)
    grounds = pair.grounds()
    another = _names_another(statement, topic, pair.user, pair.agent)
    if max(grounds.values()) < _LEAST_GROUND or not pair.has_intent() or pair.upholds():
        return None
    if another and pair.value and not pair.recalled:
        return None
    found = pair.reference(exchange.files) | pair.positions() | pair.numbers() | pair.manner() | pair.commonness(uses)
    found |= pair.strength(grounds)
    is_value = grounds["new value"] >= _LEAST_GROUND and not (pair.rival and _drops(topic, pair.user))
    # A new name beside the subject may as well be an addition, unless someone says that something changes.
    stated = any(found[name] for name in ("changes", "ends", "regrets", "for good"))
    by_agent = (found["agent changed"] or found["agent drops"]) and found["terms named"] and not found["user wants"]
    stated = stated or bool(by_agent or _drops(topic, pair.user))
    elsewhere = another or bool(topic.subject and pair.subject < 0.5 and found["other subject"])
    limited = found["sets a scope"] or (found["narrows"] and cues.STAYS.search(pair.agent)) or found["exactly"] < 0.25
    limited = limited or pair.is_narrower()
    wavers = cues.HEDGE.search(pair.user) or found["declines"] or (is_value and found["chore"] and not pair.recalled)
    unnamed = not is_value and topic.known.isdisjoint(_terms(pair.user) | _terms(pair.agent))
    return Evidence(
        said,
        features={name: float(value) for name, value in found.items()},
        named=topic.share(pair.meant),
        value=pair.value if is_value else None,
        told=_numbers(pair.agent) | _numbers(pair.earlier),
        elsewhere=elsewhere,
        doubtful=bool(elsewhere or unnamed or limited or wavers or not (stated or is_value)),
    )


class _Pair:
    """A statement, with what the user says about it, the agent's reply, and the agent's words before."""

    def __init__(self, statement: str, topic: _Topic, user: str, agent: str, earlier: str) -> None:
        self.statement, self.topic, self.user, self.agent, self.earlier = statement, topic, user, agent, earlier
        self.own, self.answer = own, answer = stance.of(user), stance.of(agent)
        self.terse = _leans_on_context(topic, user)
        self.meant = _terms(user) | _terms(agent) | (_terms(earlier) if self.terse else frozenset())
        self.subject = max(_share(topic.subject, self.meant), min(_size(topic.subject & self.meant) / 3, 1))
        # The new things that the user names, and those that they put to use.
        self.fresh = _lexical(own.choice | (own.wanted & answer.choice)) - topic.known
        self.picked = _lexical(own.target | stance.put_to_use(user)) - topic.known
        chosen_again = topic.choice & own.choice & stance.put_to_use(user)
        self.rival = bool((self.fresh or self.picked) and topic.choice) and not chosen_again
        self.value = _new_value(statement, user, earlier)
        self._was = _numbers(claims.claim_of(statement))
        self.recalled = bool(self.value and self._was & (_numbers(earlier) | _numbers(user)))

    def grounds(self) -> Features:
        """Returns the strength of each way in which a turn can go against a statement."""
        topic, user, agent = self.topic, self.user, self.agent
        subject = self.subject if topic.subject else bool(topic.choice & self.meant)
        ends, stays = bool(cues.ENDS.search(user)), _turns_to(topic, user)
        cued = ends or any(cue.search(user) for cue in (cues.CHANGES, cues.REGRETS))
        asks = cued or self.rival or _turns_away(topic, user)
        recalled = self.recalled or bool(self._was & _numbers(agent))
        revives = _revives(topic, user)
        turns = (_turns_away(topic, user) or _turns_away(topic, agent)) and asks and not stays
        return {
            "gives up": max(_drops(topic, user), _drops(topic, agent) * (asks or self.terse)),
            "gives up subject": max(_drops_subject(topic, user), _drops_subject(topic, agent) * ends) * subject,
            "takes up": revives * (1 if topic.choice else max(subject, revives**2 / 2)),
            "new value": bool(self.value) * min(subject * 1.3 + recalled * (0.5 if subject else 0.3), 1),
            "other choice": (self.rival and not stays) * subject,
            "turns from it": turns * topic.share(self.meant),
            "denies": (not (topic.choice or topic.banned) and bool(ends or cues.NEGATES.search(user)))
            * topic.share(_terms(user)),
        }

    def has_intent(self) -> bool:
        """Tells whether the user's own words could ask for a change. The agent's alone change nothing."""
        topic, user = self.topic, self.user
        cued = any(cue.search(user) for cue in (cues.CHANGES, cues.ENDS, cues.REGRETS, cues.NEGATES))
        if cued or _turns_away(topic, user) or (self.value and cues.SETS.search(user[: self.value.start])):
            return True
        shown = _revives(topic, user) or _drops(topic, user) or self.rival or self.value or cues.FOR_GOOD.search(user)
        return bool(shown and (topic.known & _terms(user) or self.recalled or (self.picked and self.terse)))

    def upholds(self) -> bool:
        """Tells whether the user says the statement again, or has it enforced."""
        topic, own = self.topic, self.own
        if any(claims.restates(sentence, self.statement) for sentence in claims.sentences(self.user)):
            return not (self.value or self.rival or _drops(topic, self.user) or _revives(topic, self.user))
        if topic.choice & own.unwanted:
            return False
        bans_again = any(_share(topic.banned, thing) >= 0.5 or thing <= topic.banned for thing in own.ruled_out)
        set_to = [each.number for each in quantities.find(self.user) if cues.SETS.search(self.user[: each.start])]
        set_back = bool(set_to) and set_to[-1] in self._was and not cues.NEGATES.search(self.user)
        turns_to_it = bool(topic.choice) and topic.choice <= own.target and not self.value
        return (bans_again and not topic.banned & own.wanted) or set_back or turns_to_it

    def is_narrower(self) -> bool:
        """Tells whether the turn is about a part of the subject, as "admin sessions" are, and not the rest."""
        topic, told = self.topic, _terms(self.agent)
        usual = topic.known | cues.ADJUSTS | self.fresh | self.picked | {self.value.number if self.value else ""}
        plain = (terms(cues.OF_CHANGE.sub(" ", clause)) for clause in stance.clauses(self.user))
        kinds = (first for words in plain for first, head in pairwise(words) if head in topic.subject)
        if any(first in told and first.isascii() and first not in usual | self._was for first in kinds):
            return True
        rest = (each for each in stance.clauses(self.agent) if cues.STAYS.search(each))
        return any(topic.choice & _terms(each) or self._was & _numbers(each) for each in rest)

    def reference(self, files: Sequence[str]) -> Features:
        """Says how surely the turn is about the statement, and how much it is about something else."""
        topic, known = self.topic, self.topic.known
        other = _lexical(stance.words(self.user)) - known - self.fresh
        echoed = other & _terms(self.agent)
        unnamed = bool(topic.subject) * (1 - _share(topic.subject, self.meant))
        return {
            "terms named": min(_size(known & _terms(self.user)), 4),
            "terms missing": math.log1p(_size(known - self.meant)),
            "choice named": bool(topic.choice & self.meant),
            "file named": _share(known, _terms(" ".join(files[:20]))),
            "refers back": self.terse * topic.share(_terms(self.earlier)),
            "other subject": math.log1p(_size(echoed)),
            "in its place": unnamed * min(_size(echoed - self.own.target), 2),
            "sets a scope": bool(cues.SCOPE.search(self.user) and other - self.own.target),
            "code in it": min(len(_CODE.findall(self.statement)), 3),
        }

    def positions(self) -> Features:
        """Says what each speaker does with the statement's choice, and with what it ruled out."""
        topic = self.topic
        found: Features = {
            "user revives": _revives(topic, self.user),
            "user bans again": _share(topic.banned, self.own.unwanted),
            "agent drops": _drops(topic, self.agent),
            "agent turns to it": _turns_to(topic, self.agent),
            "no reply": _size(stance.words(self.agent)) <= _SILENT,
        }
        for who, said in ("user", self.own), ("agent", self.answer):
            found[f"{who} wants"] = bool(topic.choice & said.wanted) and not topic.choice & said.unwanted
            found[f"{who} drops another"] = any(not thing & topic.known for thing in said.ruled_out)
        return found

    def numbers(self) -> Features:
        """Says whether the user sets a number that could take the place of the statement's."""
        value = self.value
        return {
            "new number": bool(value),
            "number set": bool(value and cues.SETS.search(self.user[: value.start])),
            "new number told": bool(value and value.number in _numbers(self.agent)),
            "old number recalled": self.recalled,
        }

    def manner(self) -> Features:
        """Says which kinds of phrase the user's words have."""
        kinds = {"changes": cues.CHANGES, "ends": cues.ENDS, "regrets": cues.REGRETS, "for good": cues.FOR_GOOD}
        kinds |= {"narrows": cues.NARROWS, "adds": cues.ADDS, "chore": cues.CHORE, "declines": cues.DECLINES}
        # A word of the statement itself, as in "failed logins", is no sign of anything.
        found: Features = {
            name: any(each[0].lower() not in self.statement.lower() for each in cue.finditer(self.user))
            for name, cue in kinds.items()
        }
        return found | {"agent changed": bool(cues.CHANGES.search(self.agent))}

    def commonness(self, uses: Mapping[str, int]) -> Features:
        """Says how many memories have the terms by which the turn names the statement."""
        topic = self.topic

        def crowd(term: str) -> float:
            return math.log(max(uses.get(term, 0) / _OWN_MEMORIES, 1))

        named = topic.known & _terms(self.user) or topic.known & _terms(join((self.agent, self.earlier)))
        return {
            "common name": min(map(crowd, named), default=0),
            "common choice": min(map(crowd, topic.choice or topic.banned or topic.known), default=0),
            "common terms": sum(map(crowd, named)) / (len(named) or 1),
        }

    def strength(self, grounds: Features) -> Features:
        """Returns the grounds, and their products with what supports them, which a linear scorer cannot form."""
        user, known, strongest = self.user, self.topic.known, max(grounds.values())
        offered = (self.own.target | self.own.choice | stance.put_to_use(user)) - known
        named, rest = self._key_clause(offered)
        exactly = (1 if named else 0.5) / (1 + rest)
        other_words = math.log1p(_size(_lexical(stance.words(user)) - known - self.fresh - self.own.target))
        with_new = (each for each in map(_terms, claims.sentences(self.agent)) if (self.picked | self.fresh) & each)
        picked = max([bool(self.picked & self.fresh), *map(self.topic.share, with_new)])
        return {
            **{name: grounds[name] for name in ("gives up", "takes up", "turns from it", "denies")},
            **{f"{name}, exactly": grounds[name] * exactly for name in ("gives up", "turns from it", "denies")},
            "exactly": exactly,
            "clause has more": math.log1p(rest),
            "ground for good": strongest * bool(cues.FOR_GOOD.search(user) or cues.REGRETS.search(user)),
            "ground in part": strongest * bool(cues.NARROWS.search(user) or cues.STAYS.search(self.agent)),
            "name offered": bool(self.topic.choice and offered & stance.names(join((user, self.agent)))),
            "same frame": grounds["other choice"] * (self.subject >= 0.5) / (1 + other_words),
            "picked for it": grounds["other choice"] * picked,
        }

    def _key_clause(self, offered: frozenset[str]) -> tuple[float, float]:
        """Counts the statement's terms in the clause that asks for the change, and the terms that nothing explains.

        "Use D3 for the charts" has only the subject and a new choice. "Use D3 for the chart's tooltips" has more.
        """
        known, amount = self.topic.known, self.user[self.value.start : self.value.end] if self.value else ""

        def weight(clause: str) -> tuple[bool, float]:
            acts = amount in clause if amount else bool(stance.of(clause).unwanted & known or offered & _terms(clause))
            return acts, _size(known & _terms(clause))

        clause = max(stance.clauses(self.user), key=weight, default="")
        plain = _lexical(stance.words(clause) & stance.words(cues.OF_CHANGE.sub(" ", clause)))
        rest = plain - known - cues.ADJUSTS - (stance.words(amount) if amount else offered)
        # A Chinese term that straddles a known word and its neighbour is no word.
        characters = {c for term in rest if not term.isascii() for c in term} - set("".join(known | offered))
        return weight(clause)[1], sum(map(str.isascii, rest)) + len(characters) / 2


def _leans_on_context(topic: _Topic, user: str) -> bool:
    """Tells whether the user's words take their subject from the agent's last ones, as "no, Postgres" does."""
    if cues.REFERS_BACK.search(user):
        return _size(stance.words(user)) <= _TERSE_WITH_PRONOUN
    said = stance.of(user)
    offered = stance.put_to_use(user) & said.choice or said.choice or said.target
    own_subject = _lexical(stance.words(cues.OF_CHANGE.sub(" ", user))) - offered - cues.ADJUSTS - topic.known
    return _size(stance.words(user)) <= _TERSE and not own_subject & stance.words(user)


def _drops(topic: _Topic, text: str) -> float:
    """Says how exactly a text gives up the choice. "The Redux store" is Redux, and "unused Redux actions" are not."""

    def match(thing: frozenset[str]) -> float:
        own = _share(thing, topic.choice | topic.subject - topic.banned)
        return max(math.sqrt(topic.share(thing) * own), own if thing & topic.choice else 0)

    return max(map(match, stance.of(text).ruled_out), default=0)


def _drops_subject(topic: _Topic, text: str) -> float:
    return max((_share(topic.subject - topic.banned, thing) for thing in stance.of(text).ruled_out), default=0)


def _revives(topic: _Topic, text: str) -> float:
    said = stance.of(text)
    return 0 if said.unwanted & topic.banned else _share(topic.banned, said.wanted)


def _turns_away(topic: _Topic, text: str) -> bool:
    target = stance.of(text).target
    return bool(target - topic.choice - topic.subject) and not target & topic.choice


def _turns_to(topic: _Topic, text: str) -> bool:
    said = stance.of(text)
    return bool(topic.choice & (said.target | stance.put_to_use(text)) - said.unwanted)


def _new_value(statement: str, user: str, earlier: str) -> Quantity | None:
    """Returns the user's quantity that could take the place of one in the statement. The last is the one meant."""
    if cues.LISTS_STEPS.search(user):
        return None

    def is_set(new: Quantity) -> bool:
        return bool(cues.SETS.search(user[: new.start]))

    old = quantities.find(claims.claim_of(statement))
    fresh = (new for new in quantities.find(user) if all(new.number != each.number for each in old))
    fitting = (new for new in fresh if any(each.fits(new) for each in old))
    # A number that the agent has just reported is a count of something.
    meant = [new for new in fitting if is_set(new) or new.number not in _numbers(earlier)]
    return max(reversed(meant), key=is_set, default=None)


def _numbers(text: str) -> frozenset[str]:
    return frozenset(each.number for each in quantities.find(text))


def _lexical(found: frozenset[str]) -> frozenset[str]:
    return frozenset(term for term in found if not term[0].isdigit())


def _names_another(statement: str, topic: _Topic, user: str, agent: str) -> bool:
    """Tells whether the user speaks of another thing of the same kind, such as the import limit for the export one."""
    known, told = topic.known, _terms(agent)
    missing, silent = topic.subject - _terms(user) - told, _size(stance.words(agent)) <= _SILENT
    kinds = {head for first, head in pairwise(terms(statement)) if first in missing and head in topic.subject}
    kinds |= {term for term in _terms(statement) - frozenset(terms(statement)) if missing}  # "timeout" for "time out"
    others = (first for first, head in pairwise(terms(user)) if head in kinds and not first[0].isdigit())
    return any(first not in known | cues.ADJUSTS and (first in told or silent) for first in others)


def _about(
    topic: _Topic, sentences: tuple[str, ...], near: int = 0, echo: frozenset[str] = frozenset()
) -> tuple[str, ...]:
    """Returns the sentence that names most of a statement, with those near it. A short message is returned whole."""
    if len(sentences) <= 2 * near + 1:
        return sentences
    shares = [
        topic.share(each) + _share(topic.banned, each) / 2 + _share(echo, each) for each in map(_terms, sentences)
    ]
    at = shares.index(max(shares))
    return sentences[max(at - near, 0) : at + near + 1]


@lru_cache(maxsize=16_384)
def _topic(statement: str) -> _Topic:
    said = stance.of(statement)
    amounts = stance.words(" ".join(statement[each.start : each.end] for each in quantities.find(statement)))
    subject = said.wanted - said.choice - amounts
    # What follows the clause with the choice is a remark on it.
    main = next((words for words in map(stance.words, stance.clauses(statement)) if words & said.choice), subject)
    subject = subject & main or subject
    return _Topic(said.choice - amounts, subject if said.choice else subject | said.unwanted, said.unwanted)


@lru_cache(maxsize=4_096)
def _terms(text: str) -> frozenset[str]:
    """Returns a text's terms, with those of identifiers, and with two words also as one: "web sockets", "time out"."""
    plain = _WORD.findall(text.lower())
    return stance.words(text) | frozenset(terms(text)) | frozenset(terms(" ".join(map("".join, pairwise(plain)))))


def _share(wanted: frozenset[str], found: frozenset[str]) -> float:
    """Returns the share of `wanted` that is found. Chinese terms overlap, so they are counted by their characters."""
    return _size(wanted & found) / (_size(wanted) or 1)


def _size(found: Set[str]) -> float:
    return sum(term.isascii() for term in found) + len({c for term in found if not term.isascii() for c in term}) / 2
