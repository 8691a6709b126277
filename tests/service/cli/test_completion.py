"""Shell completion, in a real bash."""

import shlex
import subprocess

from support.in_process import run


def test_bash_completes_commands_options_choices_and_paths(api, tmp_path):
    (tmp_path / "script").write_text(run(api, "completion", "bash").out)
    (tmp_path / "notes.md").touch()

    def completed(*words):
        ask = f"COMP_WORDS=(treering {shlex.join(words)}); COMP_CWORD={len(words)}; _shtab_treering"
        script = f'source ./script; {ask}; echo "${{COMPREPLY[@]}}"'
        return subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout.split()

    assert completed("supers") == ["supersede"]
    assert completed("recall", "--bud") == ["--budget"]
    assert completed("completion", "z") == ["zsh"]
    assert completed("import", "not") == ["notes.md"]
    assert completed("setup", "claude", "open") == ["openclaw", "opencode"]
    assert completed("remember", "--kind", "d") == ["decision"]
