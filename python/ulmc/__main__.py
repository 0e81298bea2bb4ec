"""`python -m ulmc`."""

import sys

from ulmc.cli import main

if __name__ == "__main__":
    sys.exit(main())
