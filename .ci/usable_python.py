"""Exits with a reason unless all of Treering's dependencies have wheels for this Python on this machine.

It runs before anything is installed, and on any Python 3.
"""

import platform
import sys

# Kùzu sets the newest Python, and LanceDB and ONNX Runtime rule out Intel Macs.
NEWEST_PYTHON = {("Linux", "x86_64"): 14, ("Linux", "aarch64"): 14, ("Darwin", "arm64"): 13, ("Windows", "AMD64"): 13}
OLDEST_PYTHON = 11

system, machine = platform.system(), platform.machine()
newest = NEWEST_PYTHON.get((system, machine))
if newest is None:
    sys.exit("Treering's dependencies have no wheels for " + system + " on " + machine + ". See README.md.")
if not (3, OLDEST_PYTHON) <= sys.version_info[:2] <= (3, newest):
    needed = "Python 3." + str(OLDEST_PYTHON) + " to 3." + str(newest)
    sys.exit("Treering needs " + needed + " here. Name one: make PYTHON=/path/to/python")
