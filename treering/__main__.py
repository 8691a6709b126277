"""`python -m treering` is the `treering` command."""

import sys

from treering.service.cli.main import main

sys.exit(main())
