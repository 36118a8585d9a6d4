import sys

from baconian.cli import main

if __name__ == "__main__":
    sys.exit(main())
