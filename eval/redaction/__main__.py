"""Counts the planted secrets that redaction misses, and the real commit messages and prompts that it changes.

docs/measurements/capture.md has the method.
"""

from __future__ import annotations

import argparse
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from treering.eval.redaction import samples
from treering.service.text.provider_keys import redact_provider_keys
from treering.service.text.redaction import redact

# This much of a secret, left in one piece, counts as a miss.
_LEAKED_CHARS = 6


class Errors(NamedTuple):
    """The texts on which redaction went wrong, as it left them, and what it cost."""

    wrong: list[str]
    total: int
    seconds: float


def missed(redactor: Callable[[str], str], planted: Sequence[samples.Planted]) -> Errors:
    """Returns the lines in which a part of a planted secret is left."""
    start, wrong = time.process_time(), []
    for text, secret in planted:
        pieces = (secret[at : at + _LEAKED_CHARS] for at in range(len(secret) - _LEAKED_CHARS + 1))
        own = [piece for piece in pieces if piece not in text.replace(secret, "")]
        wrong += [line.strip() for line in redactor(text).split("\n") if any(piece in line for piece in own)][:1]
    return Errors(wrong, len(planted), time.process_time() - start)


def changed(redactor: Callable[[str], str], texts: Sequence[str]) -> Errors:
    """Returns the first changed line of each text that redaction changes. A real secret in one counts too."""
    start, wrong = time.process_time(), []
    for text in texts:
        if (after := redactor(text)) != text:
            pairs = zip(text.split("\n"), after.split("\n"), strict=False)
            wrong.append(next((new for old, new in pairs if old != new), after))
    return Errors(wrong, len(texts), time.process_time() - start)


def main(argv: list[str] | None = None) -> None:
    """Prints a table of both errors over some clones."""
    parser = argparse.ArgumentParser(prog="python -m treering.eval.redaction", description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE", help="git repositories")
    parser.add_argument("--show", action="store_true", help="also print each error, as redaction left it")
    args = parser.parse_args(argv)
    planted = [each for clone in args.clones for each in samples.planted(clone)]
    commits = [each for clone in args.clones for each in samples.commit_messages(clone)]
    prompts = [each for clone in args.clones for each in samples.prompts(clone)]

    def stored(text: str) -> str:
        return redact(text, also=redact_provider_keys)

    print("| measure | errors | of | ms of CPU for each |\n|---|---|---|---|")
    for name, errors in (
        ("planted secrets missed", missed(stored, planted)),
        ("commit messages changed", changed(stored, commits)),
        ("prompts changed", changed(stored, prompts)),
    ):
        print(f"| {name} | {len(errors.wrong)} | {errors.total} | {1000 * errors.seconds / (errors.total or 1):.2f} |")
        for line in errors.wrong if args.show else ():
            marker = re.search(r"\[redacted-|$", line)
            print(f"    {line[max(marker.start() - 120, 0) if marker else 0 :][:200]}")


if __name__ == "__main__":
    main()
