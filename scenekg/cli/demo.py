"""``scenekg demo``."""

from pathlib import Path
from typing import Annotated

import typer

from scenekg.cli.common import APP_SETTINGS

app = typer.Typer(**APP_SETTINGS)


@app.command()
def demo(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="Where the data, the store and the models go.")] = Path(
        "scenekg-demo"
    ),
    replace: Annotated[
        bool, typer.Option("--replace", help="Allow losing your own work in an earlier demo's folder.")
    ] = False,
) -> None:
    """Generate synthetic scenes and a synthetic room, learn from them, and query the predictions."""
    from scenekg.demo.drives import run

    commands = context.find_root().command
    run(
        folder,
        lambda words: commands.main(args=words, prog_name="scenekg", standalone_mode=False),
        replace=replace,
    )
