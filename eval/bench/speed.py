"""Takes the measurements. The systems take turns in short rounds, so that the machine's noise hits all alike."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from random import Random

from treering.embeddings.encoder import Encoder
from treering.eval.bench import corpus, stores, systems
from treering.eval.bench.json_rpc import RpcChannel
from treering.eval.bench.options import BenchOptions
from treering.eval.bench.peer import Peer
from treering.eval.bench.samples import BESIDE, ENCODER, ON_POSTGRES, PYTHON, SPREAD, TREERING, Measure, Samples, Series
from treering.eval.bench.systems import RunningTreering, timed
from treering.eval.postgres import Cluster
from treering.eval.scratch_service import serving
from treering.eval.terminal import Progress
from treering.service.client.session import Session

# One system's share of a round. All get the same texts.
Trial = Callable[[list[str]], None]

_WARM_UP = 5
_PAUSE_SECONDS = 0.02  # between hook calls, so that they leave the long command its time
_INDEX_OPENS_SECONDS = 5
# The service embeds an import on half of the cores, so the encoder alone gets as many.
_BULK_THREADS = max(1, (os.cpu_count() or 2) // 2)


class SpeedBenchmark:
    """The speed and memory measurements of one run."""

    def __init__(self, options: BenchOptions, encoder: Encoder, progress: Progress) -> None:
        self._options = options
        self._encoder = encoder
        self._progress = progress
        self._samples = Samples()
        self._random = Random("order")
        self._questions = corpus.questions()
        self._new_texts = corpus.new_texts()

    def run(self, cache: Path, scratch: Path, peers: Sequence[Peer], cluster: Cluster | None) -> Samples:
        """Measures cold starts, reads, commands, writes and imports, on copies of the cached stores."""
        homes, steps = self._copies(cache, scratch, cluster), self._options.steps
        with ExitStack() as stack:
            peer_homes = {
                (peer, size): stack.enter_context(peer.copy(str(size), corpus.texts(size)))
                for peer in peers
                for size in self._options.sizes
                if size <= peer.largest
            }
            if "starts" in steps:
                self._cold_starts(homes, peer_homes)
            if "prompts" in steps:
                self._first_prompts(homes)
            self._progress("starting the services")
            ours = [self._serve(stack, system, size, home) for (system, size), home in homes.items()]
            with ExitStack() as peer_stack:
                theirs = [
                    (peer, size, peer_stack.enter_context(closing(peer.start(home))))
                    for (peer, size), home in peer_homes.items()
                ]
                others = [
                    replace(one, system=SPREAD, project=stores.other_project(9)) for one in ours if one.system == BESIDE
                ]
                if "recalls" in steps:
                    self._reads(ours + others, theirs)
                if "commands" in steps:
                    self._commands(ours)
                if "writes" in steps:
                    self._writes(ours, theirs)
                for peer, size, channel in theirs:
                    self._record_memory(peer.name, size, channel.pid)
            if "imports" in steps:
                self._imports(ours)
            for running in ours if "hooks" in steps else ():
                self._hook_calls(running, scratch / f"repository-{running.pid}")
        return self._samples

    def _copies(self, cache: Path, scratch: Path, cluster: Cluster | None) -> dict[tuple[str, int], Path]:
        homes: dict[tuple[str, int], Path] = {}
        synthetic = partial(stores.synthetic_store, cache, encoder=self._encoder, progress=self._progress)
        for size in (sizes := self._options.sizes):
            embedded = size <= self._options.embedded
            cached = stores.cached_store(cache, size, self._progress) if embedded else synthetic(size)
            home = homes[TREERING, size] = shutil.copytree(cached, scratch / str(size))
            if "nearest" in self._options.steps:
                shares = stores.agreement(home, self._encoder, list(islice(self._questions, self._options.recalls)))
                self._samples.add(Series(TREERING, Measure.AGREEMENT, size), shares)
            if cluster:
                self._progress(f"Treering, {size:,} memories: copying to PostgreSQL")
                homes[ON_POSTGRES, size] = stores.copy_to_database(
                    home, cluster, scratch / f"{size}-postgres", self._encoder
                )
            if not embedded and size == max(sizes) > min(sizes):
                homes[BESIDE, size] = shutil.copytree(synthetic(size, small=min(sizes)), scratch / f"{size}-spread")
        return homes

    def _first_prompts(self, homes: dict[tuple[str, int], Path]) -> None:
        notes = [note for event in corpus.history(min(*self._options.sizes, 200)) for note in event.notes[:-1]]
        rule = next(note.text for note in notes if note.rule)
        plain = (note.text for note in notes if not (note.rule or note.thread) and len(note.text) < 150)

        def trial(series: Series, home: Path, texts: list[str]) -> None:
            self._samples.add(series, [100 * systems.first_prompt(home, rule, texts[0])])

        trials: list[Trial] = [
            partial(trial, Series(system, Measure.FIRST_PROMPT, size), home) for (system, size), home in homes.items()
        ]
        self._rounds("first prompts", self._options.slow_rounds, trials, cycle(plain), 1)

    def _hook_calls(self, running: RunningTreering, repository: Path) -> None:
        """Times hook calls on an idle service, and then while each long command runs."""
        subprocess.run(["git", "init", "--quiet", str(repository)], check=True)
        command = partial(systems.command, running.home, folder=repository)
        session = Session(running.url, project=running.project)
        texts = list(islice(self._new_texts, self._options.import_texts))
        with closing(session), ThreadPoolExecutor(1) as pool:
            oldest = session.get("/memories", limit=1)["memories"][0]["id"]
            works: dict[Measure, Callable[[], object]] = {
                Measure.HOOK: partial(time.sleep, 2 * self._options.recalls * _PAUSE_SECONDS),
                Measure.HOOK_IN_IMPORT: partial(replace(running, session=session).write_all, texts),
                Measure.HOOK_IN_EXPORT: partial(command, "export", str(repository / "export.jsonl")),
                Measure.HOOK_IN_AS_OF: partial(command, "recall", "--as-of", "2025-02-01", next(self._questions)),
                Measure.HOOK_IN_FORGET: partial(command, "forget", "--yes", oldest),
            }
            if running.system == BESIDE or running.size <= self._options.synced:
                works[Measure.HOOK_IN_SYNC] = partial(command, "sync")
            running.hook_call(next(self._questions))
            for measure, work in works.items():
                self._progress(f"{running.system}, {running.size:,} memories: {measure}")
                working, seconds = pool.submit(work), list[float]()
                while not (seconds and working.done()):
                    seconds.append(running.hook_call(next(self._questions)))
                    time.sleep(_PAUSE_SECONDS)
                working.result()
                self._samples.add_seconds(running.series(measure), seconds)

    def _serve(self, stack: ExitStack, system: str, size: int, home: Path) -> RunningTreering:
        service = stack.enter_context(serving(home))
        session = stack.enter_context(closing(service.session(corpus.PROJECT)))
        return RunningTreering(size, home, service.url, service.pid, session, system)

    def _rounds(self, activity: str, rounds: int, trials: list[Trial], source: Iterator[str], each: int) -> None:
        for number in range(rounds):
            texts = list(islice(source, each))
            for trial in self._random.sample(trials, len(trials)):
                self._progress(f"{activity}, round", number + 1, rounds)
                trial(texts)

    def _timing(self, series: Series, call: Callable[[str], float], most: int | None = None, skip: int = 1) -> Trial:
        """Returns a trial that times `call`.

        It skips the first, which finds another system's data in the CPU caches.
        """

        def trial(texts: list[str]) -> None:
            seconds = [call(text) for text in texts[: most and most + skip]]
            self._samples.add_seconds(series, seconds[skip:])

        return trial

    def _cold_starts(self, homes: dict[tuple[str, int], Path], peer_homes: dict[tuple[Peer, int], Path]) -> None:
        trials = [
            self._timing(Series(system, Measure.COLD, size), partial(systems.cold_recall, home), skip=0)
            for (system, size), home in homes.items()
        ]
        trials += [
            self._timing(Series(peer.name, Measure.COLD, size), partial(systems.cold_search, peer, home), skip=0)
            for (peer, size), home in peer_homes.items()
        ]
        self._rounds("cold starts", self._options.slow_rounds, trials, self._questions, 1)

    def _reads(self, ours: list[RunningTreering], theirs: list[tuple[Peer, int, RpcChannel]]) -> None:
        def encode(question: str) -> float:
            return timed(self._encoder.encode, [question], query=True)

        def search(peer: Peer, channel: RpcChannel, question: str) -> float:
            return peer.search(channel, question).seconds

        for question in islice(self._questions, _WARM_UP):
            for running in ours:
                running.recall(question)
            for peer, _, channel in theirs:
                peer.search(channel, question)
        if max(self._options.sizes) > self._options.embedded:
            time.sleep(_INDEX_OPENS_SECONDS)
        trials = [self._timing(Series(ENCODER, Measure.ENCODING), encode)]
        trials += [partial(self._recalls, running, self._event_shares(running)) for running in ours]
        trials += [
            self._timing(
                Series(peer.name, Measure.SEARCH, size), partial(search, peer, channel), self._options.peer_searches
            )
            for peer, size, channel in theirs
        ]
        self._rounds("recalls and searches", self._options.rounds, trials, self._questions, self._options.recalls + 1)
        for running in ours:
            self._record_state(running)

    def _event_shares(self, running: RunningTreering) -> Iterator[list[str]]:
        """Returns each round's events. No event is asked for twice, so a small store gives fewer samples."""
        ids, rounds = running.event_ids(), self._options.rounds
        chosen = self._random.sample(ids, min(len(ids), rounds * self._options.recalls))
        return iter([chosen[start::rounds] for start in range(rounds)])

    def _recalls(self, running: RunningTreering, event_shares: Iterator[list[str]], questions: list[str]) -> None:
        running.recall(questions[0])
        for tasks, measure, pack in (
            (questions[1:], Measure.RECALL, Measure.PACK),
            (next(event_shares), Measure.RECALL_BY_ID, Measure.PACK_BY_ID),
        ):
            recalled = [running.recall(task) for task in tasks]
            self._samples.add_seconds(running.series(measure), (one.seconds for one in recalled))
            self._samples.add(running.series(pack), (one.tokens for one in recalled))

    def _commands(self, ours: list[RunningTreering]) -> None:
        trials = [self._timing(Series(PYTHON, Measure.COMMAND), lambda _: systems.bare_python(), skip=0)]
        trials += [
            self._timing(one.series(Measure.COMMAND), partial(systems.recall_command, one.home), skip=0) for one in ours
        ]
        self._rounds("commands", self._options.rounds, trials, self._questions, self._options.commands)

    def _writes(self, ours: list[RunningTreering], theirs: list[tuple[Peer, int, RpcChannel]]) -> None:
        trials = [self._timing(running.series(Measure.WRITE), running.write) for running in ours]
        trials += [
            self._timing(Series(peer.name, Measure.WRITE, size), partial(peer.write, channel))
            for peer, size, channel in theirs
        ]
        self._rounds("writes", self._options.rounds, trials, self._new_texts, self._options.writes + 1)
        for running in ours:
            self._record_state(running)

    def _imports(self, ours: list[RunningTreering]) -> None:
        """Measures bulk writes. They come last, because they make the stores grow."""
        rounds, each = self._options.slow_rounds, self._options.import_texts
        trials: list[Trial] = [partial(self._recall_during_import, running) for running in ours]
        self._rounds("recalls during an import", rounds, trials, self._new_texts, each)
        trials = [self._encode_all, *(partial(self._import, running) for running in ours)]
        self._rounds("imports", rounds, trials, self._new_texts, each)

    def _recall_during_import(self, running: RunningTreering, texts: list[str]) -> None:
        with ThreadPoolExecutor(1) as pool:
            importing = pool.submit(running.write_all, texts)
            seconds = [running.recall(next(self._questions)).seconds]
            while not importing.done():
                seconds.append(running.recall(next(self._questions)).seconds)
            importing.result()
        self._samples.add_seconds(running.series(Measure.RECALL_IN_IMPORT), seconds)
        self._record_state(running)

    def _import(self, running: RunningTreering, texts: list[str]) -> None:
        self._samples.add(running.series(Measure.BULK), [len(texts) / running.write_all(texts)])
        self._record_state(running)

    def _encode_all(self, texts: list[str]) -> None:
        shares = [texts[start::_BULK_THREADS] for start in range(min(_BULK_THREADS, len(texts)))]
        with ThreadPoolExecutor(_BULK_THREADS) as pool:
            seconds = timed(lambda: list(pool.map(self._encoder.encode, shares)))
        self._samples.add(Series(ENCODER, Measure.BULK), [len(texts) / seconds])

    def _record_state(self, running: RunningTreering) -> None:
        running.check_healthy()
        self._record_memory(running.system, running.size, running.pid)

    def _record_memory(self, system: str, size: int, pid: int) -> None:
        self._samples.add(Series(system, Measure.RESIDENT, size), [systems.resident_mb(pid)])
