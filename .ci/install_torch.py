"""Installs the locked torch ahead of everything else, as a CPU build if one can be had.

On Linux, PyPI's torch brings gigabytes of CUDA libraries that Treering never uses, and package metadata cannot ask
for another build. Set TORCH_INDEX_URL to use a mirror of PyTorch's CPU index.
"""

import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

CPU_INDEX = os.environ.get("TORCH_INDEX_URL", "https://download.pytorch.org/whl/cpu")


def try_install(*arguments: str) -> bool:
    command = [sys.executable, "-m", "pip", "install", "--no-deps", *arguments]
    return subprocess.run(command, capture_output=True).returncode == 0


def main(lock: Path) -> None:
    pin = next(line for line in lock.read_text().splitlines() if line.startswith("torch=="))
    installed = {f"torch=={torch.version.partition('+')[0]}" for torch in metadata.distributions(name="torch")}
    if pin in installed or platform.system() != "Linux":
        return
    print(f"Installing {pin} for the CPU", flush=True)
    # pip's own sources come first: a mirror or a folder of wheels may hold the build.
    if not (try_install(f"{pin}+cpu") or try_install(f"{pin}+cpu", "--index-url", CPU_INDEX, "--retries", "1")):
        print("No CPU build of torch was found. Taking the default build, which works too but is much larger.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
