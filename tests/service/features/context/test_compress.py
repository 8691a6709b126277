import json
import os
import signal
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.processes import Cli, wait_until

from treering.errors import NotFound
from treering.service.base.home import Home
from treering.service.local.originals import Original, Originals
from treering.service.text.compression.log_lines import strip_terminal_codes
from treering.service.text.compression.tool_output import compress


def noise(count, line="2026-03-02 10:{0:02}:{1:02} INFO served /items/{2} in {1}ms"):
    return [line.format(n // 60 % 60, n % 60, n) for n in range(count)]


def buried(lines, filler=None):
    filler = filler or noise(400)
    return "\n".join([*filler, *lines, *filler]) + "\n"


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path / "data", tmp_path)


REPORTS = {
    "pytest": [
        "_______________ test_total _______________",
        "E       assert 41 == 42",
        "tests/test_cart.py:17: AssertionError",
        "FAILED tests/test_cart.py::test_total - assert 41 == 42",
        "=========== 1 failed, 800 passed in 3.10s ===========",
    ],
    "jest": [
        "  ● cart › adds tax",
        "    Expected: 12",
        "    Received: 10",
        "      at Object.<anonymous> (src/cart.test.js:9:21)",
        "Tests:       1 failed, 80 passed, 81 total",
    ],
    "go": ["--- FAIL: TestTotal (0.00s)", "    cart_test.go:12: got 41, want 42", "./cart.go:7:2: undefined: tax"],
    "cargo": [
        "error[E0308]: mismatched types",
        "  --> src/cart.rs:4:18",
        "thread 'total' panicked at src/cart.rs:9:5:",
        "the basket is empty",
        "test result: FAILED. 80 passed; 1 failed; 0 ignored",
    ],
    "gcc": ["cart.c:3:5: error: expected ';' before '}' token", "cart.c:(.text+0x1a): undefined reference to `tax'"],
    "eslint": ["/app/src/cart.js", "  3:7  error  'tax' is not defined  no-undef"],
    "java": ["java.lang.IllegalStateException: closed", "\tat shop.Cart.total(Cart.java:31)", "Caused by: a lock"],
    "python": ['  File "cart.py", line 9, in total', "KeyError: 'tax'"],
    "access log": ['10.0.0.1 - - "GET /cart HTTP/1.1" 502 17', '10.0.0.1 - - "GET /cart HTTP/1.1" 503 17'],
    "chinese": ["数据库连接失败：订单库", "数据库连接失败：用户库", "错误码 1045", "错误码 1062"],
}


@pytest.mark.parametrize("tool", REPORTS)
def test_a_report_survives_in_a_long_output(tool):
    short = compress(text := buried(REPORTS[tool]))
    assert [line for line in REPORTS[tool] if line not in short] == []
    assert len(short) < len(text) / 10


def test_repeats_are_counted_and_names_and_codes_tell_errors_apart():
    repeated = noise(300, "2026-03-02 10:{0:02}:{1:02} ERROR order {2} timed out")
    distinct = [f"ERROR upstream said code {code}" for code in range(1000, 1040)]
    distinct += [f"KeyError: 'column_{n}'" for n in range(40)] + [f"ERROR no table {name}" for name in "abc"]
    short = compress(buried(repeated + distinct))
    assert "ERROR order 0 timed out [×300]" in short
    assert set(distinct) <= set(short.split("\n"))


def test_a_compilers_repeats_keep_their_places():
    lines = [f"a.ts({line},3): error TS2304: Cannot find name 'tax'." for line in (4, 90)]
    assert f"{lines[0]} [×2, also at 90,3]" in compress(buried(lines))


def test_a_deep_trace_keeps_the_frame_in_own_code():
    frames = [f"    at step{n} (/app/node_modules/lib/index.js:{n}:1)" for n in range(30)]
    own = "    at total (/app/src/cart.js:7:3)"
    assert own in compress(buried(["TypeError: tax is not a function", *frames, own, *frames]))


def test_passing_tests_and_source_code_are_not_errors():
    passing = [f"  ✓ reports an error for {n}x{chr(97 + n % 26)}" for n in range(300)]
    source = [f'    throw new Error("cannot read {n}{chr(97 + n % 26)}");' for n in range(300)]
    assert len(compress("\n".join(passing + source))) <= 2000


def test_json_stays_json_and_keeps_its_errors():
    jobs = [{"id": n, "status": "ok", "error": None, "log": "fine " * 40} for n in range(500)]
    for n in range(100, 200):
        jobs[n] |= {"status": "failed", "error": "disk full" if n != 150 else "配额已用完"}
    short = compress(json.dumps({"total": 500, "jobs": jobs}, indent=2))
    assert json.loads(short)["total"] == 500
    assert short.count("disk full") == 1 and "×99" in short and "配额已用完" in short and len(short) <= 2000


def test_json_lines_keep_their_errors():
    fine = [json.dumps({"ts": n, "level": "info", "msg": "served", "error": None}) for n in range(400)]
    bad = [json.dumps({"ts": n, "level": "error", "msg": f"lost {'ab'[n % 2]}"}) for n in range(60)]
    short = compress(buried(bad, fine))
    assert f"{bad[0]} [×30]" in short and f"{bad[1]} [×30]" in short and len(short) <= 2000


def test_colours_and_redrawn_lines_go():
    assert strip_terminal_codes("\x1b[31mred\x1b[0m\r\n10%\r50%\rerror: torn\r100%\n") == "red\nerror: torn\n100%\n"


@pytest.mark.parametrize("piece", ["a", "1", " ", "[", "_", "a.", "a:1", "\x1b]", "error ", "'a", "\r", "错"])
def test_one_endless_line_becomes_short(piece):
    assert len(compress(piece * 100_000)) < 7000


@pytest.mark.slow
@given(st.lists(st.text(max_size=60) | st.sampled_from(REPORTS["cargo"]), max_size=40), st.integers(1, 600))
def test_the_result_is_never_longer_and_short_input_is_left_alone(lines, limit):
    text = strip_terminal_codes("\n".join(lines))
    short = compress(text, limit)
    assert len(short) <= len(text) and (len(text) > limit or short == text)


@pytest.mark.slow
def test_a_handle_gives_the_redacted_original_without_a_service(cli):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    reply = cli.json("compress", stdin=buried([f"ERROR push refused for {secret}"]).encode())
    (kept,) = (cli.home / "originals").iterdir()
    assert secret not in kept.read_text() + reply["text"] and kept.stat().st_mode & 0o077 == 0
    assert cli.text("compress", "--show", reply["handle"], "--lines", "401-401").startswith("ERROR push refused")
    assert cli.text("compress", "--show", reply["handle"]).count("\n") == 801
    assert cli.address is None
    for words in (["../x"], ["0" * 12], [reply["handle"], "--lines", "9-2"]):
        assert cli.run("compress", "--show", *words).code != 0


@pytest.mark.slow
def test_short_binary_and_legacy_input(cli):
    assert cli.text("compress", stdin=b"two\n  lines") == "two\n  lines"
    assert not cli.home.exists()
    assert cli.text("compress", stdin=b"\0\0\1\2" * 900 + b"fatal: bad object\0\0") == "fatal: bad object\n"
    for encoding in ("gbk", "utf-16"):
        assert "数据库连接失败" in cli.text("compress", stdin=buried(["数据库连接失败，请检查配置"]).encode(encoding))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(0)", 0), ("sys.exit(3)", 3), ("os.kill(os.getpid(), 9)", 137)]
)
def test_a_command_keeps_its_status(cli, ending, status):
    script = f"import os, sys; print('fine\\n' * 900, flush=True); print(sys.argv[1], file=sys.stderr); {ending}"
    result = cli.run("compress", "--", sys.executable, "-c", script, "error: $HOME --json")
    assert result.code == status and "error: $HOME --json" in result.out and len(result.out) < 500


@pytest.mark.slow
def test_a_missing_command_and_a_stopped_one(cli):
    assert cli.run("compress", "--", "./absent").code == 127
    script = "import time; print('begun', flush=True); time.sleep(0.3); open('up', 'w'); time.sleep(60)"
    with cli.start("compress", "--", sys.executable, "-c", script) as process:
        wait_until((cli.cwd / "up").exists)
        process.send_signal(signal.SIGTERM)
        assert process.communicate()[0] == b"begun\n" and process.returncode == 143


def test_originals_are_pruned_by_age_and_size(tmp_path):
    home = Home(tmp_path)
    store = Originals(home, kept_bytes=250)
    ancient, older, newer, newest = (Original.of(f"{word} " * 20) for word in ("aaaa", "bbbb", "cccc", "dddd"))
    for original, days in ((ancient, 8), (older, 2), (newer, 1)):
        store.keep([original])
        os.utime(home.originals / original.handle, (time.time() - days * 86_400,) * 2)
    with pytest.raises(NotFound):
        store.read(ancient.handle)
    store.keep([newest])
    assert {path.name for path in home.originals.iterdir()} == {newer.handle, newest.handle}
