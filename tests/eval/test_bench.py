import json
from contextlib import closing
from itertools import islice
from statistics import median

import pytest
from support.fake_encoder import FakeEncoder

from treering.eval.bench import corpus, stores, synthetic, tables, targets
from treering.eval.bench.__main__ import main
from treering.eval.bench.options import BenchOptions
from treering.eval.bench.run import run
from treering.eval.bench.samples import BESIDE, ENCODER, ON_POSTGRES, PYTHON, TREERING, Measure, Samples, Series
from treering.service.app import Application
from treering.service.base.home import Home


def test_history_has_the_promised_shape():
    events, texts = corpus.history(2_000), corpus.texts(2_000)
    assert len(events) == 200
    assert len(set(texts)) == len(texts) == 2_000
    assert corpus.texts(500) == texts[:500]
    assert all(other < number for number, generated in enumerate(events) for other in generated.depends_on)
    for trait in ("parent", "depends_on", "outcome", "abandoned_because", "correction"):
        assert any(getattr(generated, trait) for generated in events)
    assert any(note.thread for generated in events for note in generated.notes)
    assert len(set(islice(corpus.questions(), 5_000))) == 5_000
    assert set(islice(corpus.new_texts(), 2_000)).isdisjoint(texts)


def test_targets_are_judged_from_the_samples():
    samples = Samples()
    for series, values in {
        Series(TREERING, Measure.RECALL, 1_000): [10],
        Series(TREERING, Measure.RECALL, 10_000): [16] * 9 + [96],
        Series("mem0", Measure.SEARCH, 10_000): [400],
        Series("mempalace", Measure.SEARCH, 10_000): [100],
        Series(ENCODER, Measure.ENCODING): [4],
        Series(TREERING, Measure.WRITE, 10_000): [5],
        Series("mem0", Measure.WRITE, 10_000): [20],
        Series(ON_POSTGRES, Measure.WRITE, 10_000): [7],  # faster than any peer, and not one of them
        Series(TREERING, Measure.BULK, 10_000): [70],
        Series(ENCODER, Measure.BULK): [100],
        Series(TREERING, Measure.COMMAND, 10_000): [160],
        Series(PYTHON, Measure.COMMAND): [20],
        Series(TREERING, Measure.COLD, 10_000): [3_000],
        Series(TREERING, Measure.COLD, 1_000): [2_500],
        Series(TREERING, Measure.RESIDENT, 1_000): [300, 400],
        Series(TREERING, Measure.RESIDENT, 10_000): [500, 500, 640],
        Series(BESIDE, Measure.RECALL, 10_000): [13],
        Series(TREERING, Measure.HOOK, 10_000): [10],
        Series(TREERING, Measure.HOOK_IN_FORGET, 10_000): [20] * 99 + [110],
        Series(TREERING, Measure.AGREEMENT, 10_000): [100, 100, 91],
    }.items():
        samples.add(series, values)
    judged = {(one.name, one.against): (one.figure, one.met) for one in targets.evaluate(samples, [10_000])}
    assert judged["recall by free text, p50", "mempalace's search"] == (0.16, True)
    assert judged["recall by free text, p50", "our query encoding"] == (4, False)
    assert judged["recall by free text, p50", "p50 at 1,000"] == (1.6, False)
    assert judged["recall by free text, p95", "its p50"] == (pytest.approx(3.75), False)
    assert judged["write, p50", "mem0's write"] == (0.25, True)
    assert judged["bulk rate, p50", "the encoder alone"] == (0.7, False)
    assert judged["command, p50", "a bare Python start"] == (140, True)
    assert judged["cold start to first answer, p50", "mem0's cold query"] == (None, None)
    assert judged["cold start to first answer, p50", "p50 at 1,000"] == (1.2, True)
    assert judged["resident memory, highest", "highest at 1,000"] == (1.6, False)
    assert judged["recall by free text, p50 (a small project among 100)", "p50 at 1,000"] == (1.3, False)
    assert judged["hook call during a forget, p95", "the idle p50"] == (2, True)
    assert judged["hook call during a forget, highest", "the idle p50"] == (11, False)
    assert judged[f"{Measure.AGREEMENT}, mean", ""] == (97, False)


@pytest.mark.slow
def test_a_small_run_reports_every_measure_and_leaves_the_cache_as_built(tmp_path):
    options = BenchOptions(sizes=(50,), rounds=2, recalls=4, writes=1, commands=1, slow_rounds=1, import_texts=10)
    report = json.loads(json.dumps(run(options, tmp_path)))

    series = {(one["system"], one["measure"]): one for one in report["series"]}
    assert {measure for _, measure in series} == set(Measure) - {Measure.SEARCH}
    assert series[TREERING, Measure.RECALL]["count"] == series[ENCODER, Measure.ENCODING]["count"] == 8
    assert series[TREERING, Measure.RECALL_BY_ID]["count"] == 5
    assert min(series[TREERING, Measure.PACK_BY_ID]["values"]) > 0
    for one in series.values():
        assert one["p50"] == pytest.approx(median(one["values"]), abs=0.001)
        assert one["p50"] <= one["p95"] <= one["highest"]
    encoding = next(target for target in report["targets"] if target["against"] == "our query encoding")
    assert encoding["figure"] == series[TREERING, Measure.RECALL]["p50"] / series[ENCODER, Measure.ENCODING]["p50"]
    assert encoding["met"] == (encoding["figure"] <= 3)

    text = tables.markdown(report)
    assert f"{encoding['figure']:.2f}×" in text
    assert report["hardware"]["processor"] in text

    assert [path.name for path in (tmp_path / "treering").iterdir()] == ["50"]
    journal = (tmp_path / "treering" / "50" / "journal.jsonl").read_text()
    assert all(text in journal for text in corpus.texts(50))
    assert next(corpus.new_texts()) not in journal


def test_a_synthetic_store_opens_whole_with_its_projects_apart(tmp_path):
    home, encoder = Home(tmp_path), FakeEncoder()
    synthetic.write_journal(home, corpus.events(400), lambda event: "ab"[event // 20])
    synthetic.build_derived(home, encoder)
    with closing(Application(home)) as app, app.store.read() as reader:
        assert sorted(memory.text for memory in reader.memories_in(None)) == sorted(corpus.texts(400))
        assert all(reader.event(a).project == reader.event(b).project for a, b in reader.pairs("depends_on"))
        assert len(app.backend.vectors(encoder).keys()) >= 440
    assert stores.agreement(tmp_path, encoder, ["Why is the cache slow?"]) == [100]


def test_bad_options_are_refused_before_any_work(tmp_path, capsys):
    for options in ["--sizes", "15"], ["--rounds", "0"], ["--peers", "nobody"]:
        with pytest.raises(SystemExit):
            main(options)
    assert main(["--data", str(tmp_path), "--cache", str(tmp_path / "cache"), "--out", str(tmp_path)]) == 1
    assert "holds no LoCoMo conversations" in capsys.readouterr().err
    assert not (tmp_path / "cache").exists()
