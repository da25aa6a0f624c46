"""`python -m tiercel` is the `tiercel` command."""

import sys

from tiercel.cli.app import main

sys.exit(main())
