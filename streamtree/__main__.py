import sys

from streamtree.cli.main import main

sys.exit(main())
