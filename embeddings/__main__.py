"""``python -m embeddings`` is ``scenekg embed``. On an export folder it needs no store."""

import sys

from scenekg.cli import main

main(["embed", *sys.argv[1:]])
