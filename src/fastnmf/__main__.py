"""``python -m fastnmf``."""

import sys

from fastnmf._cli import main

sys.exit(main())
