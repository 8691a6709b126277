"""Formats a benchmark report as Markdown."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from treering.eval.bench.run import Report
from treering.eval.bench.samples import TREERING, Measure
from treering.eval.terminal import markdown_table

_VERDICTS = {True: "met", False: "**missed**", None: "not measured"}


def markdown(report: Report) -> str:
    """Returns the page of a report: its setting, targets, measurements, quality and peers."""
    sections = [_setting(report), _targets(report), _measurements(report), _quality(report), _peers(report)]
    return "\n\n".join(block for section in sections for block in section) + "\n"


def _setting(report: Report) -> Iterator[str]:
    hardware = report["hardware"]
    yield "# Speed"
    yield (
        f"{report['date']}, {report['seconds']:,} s. {hardware['processor']}, {hardware['cores']} cores, "
        f"{hardware['memory_gb']} GB, {hardware['system']}; load at the start {hardware['load_at_start']}.\n"
        f"{', '.join(f'{name} {version}' for name, version in report['versions'].items())}; {report['model']}."
    )
    if max(report["plan"]["sizes"]) > (embedded := report["plan"]["embedded"]):
        yield f"The stores with more than {embedded:,} memories have synthetic vectors."


def _targets(report: Report) -> Iterator[str]:
    verdicts = [target["met"] for target in report["targets"]]
    yield "## Targets"
    yield f"{verdicts.count(True)} met, {verdicts.count(False)} missed, {verdicts.count(None)} not measured."
    yield markdown_table(
        ["memories", "measure", "ours", "against", "its value", "result", "target", "verdict"],
        [_target(target) for target in report["targets"]],
    )


def _target(target: dict[str, Any]) -> list[str]:
    def figure(value: float | None) -> str:
        if value is not None and target["rule"].startswith("ratio"):
            return f"{value:.2f}×"
        return _amount(value, target["unit"]) + " more" * (value is not None and target["rule"].startswith("diff"))

    return [
        f"{target['size']:,}",
        target["name"],
        _amount(target["ours"], target["unit"]),
        target["against"],
        _amount(target["baseline"], target["unit"]),
        figure(target["figure"]),
        f"{'≥' if target['rule'].endswith('least') else '≤'} {figure(target['limit'])}",
        _VERDICTS[target["met"]],
    ]


def _measurements(report: Report) -> Iterator[str]:
    def place(series: dict[str, Any]) -> tuple[int, int, bool, str]:
        return (
            list(Measure).index(series["measure"]),
            series["size"] or 0,
            series["system"] != TREERING,
            series["system"],
        )

    yield "## Measurements"
    yield markdown_table(
        ["measure", "memories", "system", "p50", "p95", "highest", "samples"],
        [
            [series["measure"], f"{series['size']:,}" if series["size"] else "", series["system"]]
            + [_amount(series[name], series["unit"]) for name in ("p50", "p95", "highest")]
            + [f"{series['count']:,}"]
            for series in sorted(report["series"], key=place)
        ],
    )


def _quality(report: Report) -> Iterator[str]:
    if scores := report["quality"]:
        yield "## Quality"
        yield f"LoCoMo, categories 1 to 4, {scores[0]['questions']:,} questions: the share of evidence in the top 10."
        yield markdown_table(
            ["system", "given", "recall@10", *scores[0]["by_category"]],
            [
                [score["system"], score["given"]]
                + [f"{share:.3f}" for share in (score["recall"], *score["by_category"].values())]
                for score in scores
            ],
        )


def _peers(report: Report) -> Iterator[str]:
    lines = [
        f"- {peer['name']} ({', '.join(peer['packages'])}): {'; '.join([peer['configuration'], *peer['notes']])}."
        for peer in report["peers"]
    ]
    lines += [f"- **{name} was left out.** {cause}" for name, cause in report["left_out"].items()]
    yield "## Other systems"
    yield "\n".join(lines) or "No peer was run; `--peers` adds them."


def _amount(value: float | None, unit: str) -> str:
    return "" if value is None else f"{value:,.{0 if value >= 100 else 1}f} {unit}"
