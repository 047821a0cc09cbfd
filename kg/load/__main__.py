"""``python -m kg.load`` is ``scenekg load``."""

import sys

from scenekg.cli import main

main(["load", *sys.argv[1:]])
