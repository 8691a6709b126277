"""Takes the measurements. The systems take turns in short rounds, so that the machine's noise hits all alike."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random

from treering.embeddings.encoder import Encoder
from treering.eval.bench import corpus, stores, systems
from treering.eval.bench.channel import Channel
from treering.eval.bench.peer import Peer
from treering.eval.bench.plan import Plan
from treering.eval.bench.progress import Progress
from treering.eval.bench.samples import ENCODER, ON_POSTGRES, PYTHON, TREERING, Measure, Samples, Series
from treering.eval.bench.systems import Served, timed
from treering.eval.postgres import Cluster
from treering.eval.serving import serving

# One system's share of a round. All get the same texts.
Turn = Callable[[list[str]], None]

_WARM_UP = 5
# The service embeds an import on half of the cores, so the encoder alone gets as many.
_BULK_THREADS = max(1, (os.cpu_count() or 2) // 2)


class Speed:
    def __init__(self, plan: Plan, encoder: Encoder, say: Progress) -> None:
        self._plan = plan
        self._encoder = encoder
        self._say = say
        self._samples = Samples()
        self._random = Random("order")
        self._questions = corpus.questions()
        self._new_texts = corpus.new_texts()

    def run(self, cache: Path, scratch: Path, peers: Sequence[Peer], cluster: Cluster | None = None) -> Samples:
        homes: dict[tuple[str, int], Path] = {}
        for size in self._plan.sizes:
            home = homes[TREERING, size] = shutil.copytree(stores.prepared(cache, size, self._say), scratch / str(size))
            if cluster:
                self._say(f"Treering, {size:,} memories: copying to PostgreSQL")
                homes[ON_POSTGRES, size] = stores.in_database(home, cluster, scratch / f"{size}-postgres")
        with ExitStack() as stack:
            peer_homes = {
                (peer, size): stack.enter_context(peer.copy(str(size), corpus.texts(size)))
                for peer in peers
                for size in self._plan.sizes
                if size <= peer.largest
            }
            self._cold_starts(homes, peer_homes)
            self._say("starting the services")
            ours = [self._serve(stack, system, size, home) for (system, size), home in homes.items()]
            with ExitStack() as running:
                theirs = [
                    (peer, size, running.enter_context(closing(peer.start(home))))
                    for (peer, size), home in peer_homes.items()
                ]
                self._reads(ours, theirs)
                self._commands(ours)
                self._writes(ours, theirs)
                for peer, size, channel in theirs:
                    self._note_memory(peer.name, size, channel.pid)
            self._imports(ours)
        return self._samples

    def _serve(self, stack: ExitStack, system: str, size: int, home: Path) -> Served:
        service = stack.enter_context(serving(home))
        return Served(size, home, service.pid, stack.enter_context(closing(service.session(corpus.PROJECT))), system)

    def _rounds(self, activity: str, rounds: int, turns: list[Turn], source: Iterator[str], each: int) -> None:
        for number in range(rounds):
            texts = list(islice(source, each))
            for turn in self._random.sample(turns, len(turns)):
                self._say(f"{activity}, round", number + 1, rounds)
                turn(texts)

    def _timing(self, series: Series, call: Callable[[str], float], most: int | None = None, skip: int = 1) -> Turn:
        """A turn's first call is not counted: it finds the processor's caches full of another system's data."""

        def turn(texts: list[str]) -> None:
            seconds = [call(text) for text in texts[: most and most + skip]]
            self._samples.add_seconds(series, seconds[skip:])

        return turn

    def _cold_starts(self, homes: dict[tuple[str, int], Path], peer_homes: dict[tuple[Peer, int], Path]) -> None:
        turns = [
            self._timing(Series(system, Measure.COLD, size), partial(systems.cold_recall, home), skip=0)
            for (system, size), home in homes.items()
        ]
        turns += [
            self._timing(Series(peer.name, Measure.COLD, size), partial(systems.cold_search, peer, home), skip=0)
            for (peer, size), home in peer_homes.items()
        ]
        self._rounds("cold starts", self._plan.slow_rounds, turns, self._questions, 1)

    def _reads(self, ours: list[Served], theirs: list[tuple[Peer, int, Channel]]) -> None:
        def encode(question: str) -> float:
            return timed(self._encoder.encode, [question], query=True)

        def search(peer: Peer, channel: Channel, question: str) -> float:
            return peer.search(channel, question).seconds

        for question in islice(self._questions, _WARM_UP):
            for served in ours:
                served.recall(question)
            for peer, _, channel in theirs:
                peer.search(channel, question)
        turns = [self._timing(Series(ENCODER, Measure.ENCODING), encode)]
        turns += [partial(self._recalls, served, self._event_shares(served)) for served in ours]
        turns += [
            self._timing(
                Series(peer.name, Measure.SEARCH, size), partial(search, peer, channel), self._plan.peer_searches
            )
            for peer, size, channel in theirs
        ]
        self._rounds("recalls and searches", self._plan.rounds, turns, self._questions, self._plan.recalls + 1)
        for served in ours:
            self._note_state(served)

    def _event_shares(self, served: Served) -> Iterator[list[str]]:
        """Each round's events. No event is asked for twice, so a small store gives fewer samples."""
        ids, rounds = served.event_ids(), self._plan.rounds
        chosen = self._random.sample(ids, min(len(ids), rounds * self._plan.recalls))
        return iter([chosen[start::rounds] for start in range(rounds)])

    def _recalls(self, served: Served, event_shares: Iterator[list[str]], questions: list[str]) -> None:
        served.recall(questions[0])
        for tasks, time, pack in (
            (questions[1:], Measure.RECALL, Measure.PACK),
            (next(event_shares), Measure.RECALL_BY_ID, Measure.PACK_BY_ID),
        ):
            recalled = [served.recall(task) for task in tasks]
            self._samples.add_seconds(Series(served.system, time, served.size), (one.seconds for one in recalled))
            self._samples.add(Series(served.system, pack, served.size), (one.tokens for one in recalled))

    def _commands(self, ours: list[Served]) -> None:
        turns = [self._timing(Series(PYTHON, Measure.COMMAND), lambda _: systems.bare_python(), skip=0)]
        turns += [
            self._timing(
                Series(one.system, Measure.COMMAND, one.size), partial(systems.recall_command, one.home), skip=0
            )
            for one in ours
        ]
        self._rounds("commands", self._plan.rounds, turns, self._questions, self._plan.commands)

    def _writes(self, ours: list[Served], theirs: list[tuple[Peer, int, Channel]]) -> None:
        turns = [self._timing(Series(served.system, Measure.WRITE, served.size), served.write) for served in ours]
        turns += [
            self._timing(Series(peer.name, Measure.WRITE, size), partial(peer.write, channel))
            for peer, size, channel in theirs
        ]
        self._rounds("writes", self._plan.rounds, turns, self._new_texts, self._plan.writes + 1)
        for served in ours:
            self._note_state(served)

    def _imports(self, ours: list[Served]) -> None:
        """Last, because they make the stores grow."""
        rounds, each = self._plan.slow_rounds, self._plan.import_texts
        turns: list[Turn] = [partial(self._recall_during_import, served) for served in ours]
        self._rounds("recalls during an import", rounds, turns, self._new_texts, each)
        turns = [self._encode_all, *(partial(self._import, served) for served in ours)]
        self._rounds("imports", rounds, turns, self._new_texts, each)

    def _recall_during_import(self, served: Served, texts: list[str]) -> None:
        with ThreadPoolExecutor(1) as pool:
            importing = pool.submit(served.write_all, texts)
            seconds = [served.recall(next(self._questions)).seconds]
            while not importing.done():
                seconds.append(served.recall(next(self._questions)).seconds)
            importing.result()
        self._samples.add_seconds(Series(served.system, Measure.RECALL_IN_IMPORT, served.size), seconds)
        self._note_state(served)

    def _import(self, served: Served, texts: list[str]) -> None:
        self._samples.add(Series(served.system, Measure.BULK, served.size), [len(texts) / served.write_all(texts)])
        self._note_state(served)

    def _encode_all(self, texts: list[str]) -> None:
        shares = [texts[start::_BULK_THREADS] for start in range(min(_BULK_THREADS, len(texts)))]
        with ThreadPoolExecutor(_BULK_THREADS) as pool:
            seconds = timed(lambda: list(pool.map(self._encoder.encode, shares)))
        self._samples.add(Series(ENCODER, Measure.BULK), [len(texts) / seconds])

    def _note_state(self, served: Served) -> None:
        served.check_whole()
        self._note_memory(served.system, served.size, served.pid)

    def _note_memory(self, system: str, size: int, pid: int) -> None:
        self._samples.add(Series(system, Measure.RESIDENT, size), [systems.resident_mb(pid)])
