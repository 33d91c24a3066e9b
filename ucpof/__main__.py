import sys

from ucpof.cli import main

sys.exit(main())
