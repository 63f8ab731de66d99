"""`python -m mlpin`."""

import sys

from mlpin.cli import main

sys.exit(main())
