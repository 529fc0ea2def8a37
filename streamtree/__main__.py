import sys

from streamtree.cli.main import console

sys.exit(console())
