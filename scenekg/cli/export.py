import typer

from scenekg.cli.common import APP_SETTINGS

app = typer.Typer(**APP_SETTINGS)
