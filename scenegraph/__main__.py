"""``python -m scenegraph``: the ``scenekg scenegraph`` commands. An export folder needs no store."""

import sys

from scenekg.cli import main

main(["scenegraph", *sys.argv[1:]])
