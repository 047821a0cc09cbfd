"""``python -m scenekg`` is the ``scenekg`` command."""

from scenekg.cli import main

main()
