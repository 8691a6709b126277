"""`make bench`: measures speed and memory over HTTP, beside the peers if asked, and judges each target."""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from treering.errors import TreeringError
from treering.eval.bench import tables
from treering.eval.bench.corpus import MEMORIES_PER_EVENT
from treering.eval.bench.options import STEPS, BenchOptions
from treering.eval.bench.run import PEERS, run
from treering.eval.scratch_service import leave_the_users_store
from treering.eval.terminal import positive_int

LARGE = 1_000_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the benchmark, writes its reports, and returns the exit status."""
    args = _parser().parse_args(arguments)
    leave_the_users_store()
    options = BenchOptions(
        sizes=tuple(sorted({*args.sizes, *([LARGE] if args.large else [])})),
        steps=tuple(args.only),
        rounds=args.rounds,
        slow_rounds=min(args.rounds, BenchOptions.slow_rounds),
        import_texts=min(*args.sizes, BenchOptions.import_texts),
    )
    peers = [] if args.peers is None else list(dict.fromkeys(args.peers or PEERS))
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        report = run(options, args.cache.expanduser().absolute(), peers, args.data, postgres=args.postgres)
        text = tables.markdown(report)
        print(text)
        (args.out / "bench.md").write_text(text, "utf-8")
        (args.out / "bench.json").write_text(json.dumps(report, indent=1) + "\n")
    except (TreeringError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. Finished stores and embeddings stay in the cache.", file=sys.stderr)
        return 130
    print(f"Wrote {args.out / 'bench.md'} and {args.out / 'bench.json'}.", file=sys.stderr)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m treering.eval.bench", description=__doc__)
    add, usual = parser.add_argument, BenchOptions()
    add("--sizes", nargs="+", type=_size, default=usual.sizes, metavar="N", help="memories per store (1000 10000)")
    add(
        "--large",
        action="store_true",
        help=f"also {LARGE:,} memories with synthetic vectors, which takes long the first time",
    )
    add("--peers", nargs="*", choices=PEERS, metavar="NAME", help=f"also these, or all, of: {', '.join(PEERS)}")
    add("--only", nargs="*", choices=STEPS, default=STEPS, metavar="STEP", help=f"only these of: {', '.join(STEPS)}")
    add("--no-postgres", dest="postgres", action="store_false", help="leave out the PostgreSQL back end")
    add("--data", type=Path, metavar="DIR", help="also compare quality, on LoCoMo's JSON in DIR/locomo")
    add("--rounds", type=_positive, default=usual.rounds, metavar="N", help="rounds of measurements (%(default)s)")
    add("--cache", type=Path, default=_default_cache(), metavar="DIR", help="for stores and peers (%(default)s)")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="for bench.md and bench.json (%(default)s)")
    return parser


def _positive(text: str) -> int:
    return positive_int(text.replace(",", "").replace("_", ""))


def _size(text: str) -> int:
    if (size := _positive(text)) % MEMORIES_PER_EVENT:
        raise argparse.ArgumentTypeError(f"{text} is not a multiple of {MEMORIES_PER_EVENT}")
    return size


def _default_cache() -> Path:
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual) / "treering" / "bench"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the services are stopped too
    sys.exit(main())
