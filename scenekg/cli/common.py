"""Options that several commands share."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import scenekg

if TYPE_CHECKING:
    from scenekg.api.queryable import Queryable

# Plain help: rendering it with rich would double the time of `--help`.
APP_SETTINGS: dict[str, Any] = {
    "no_args_is_help": True,
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
}

TableFormat = Literal["table", "csv", "json"]

StoreOption = Annotated[
    Path | None,
    typer.Option("--store", help="The store's folder. Default: $SCENEKG_STORE, else ./scenekg-store."),
]
FormatOption = Annotated[TableFormat, typer.Option("--format", help="How to print the result.")]
DatasetsOption = Annotated[
    list[str] | None, typer.Option("--dataset", metavar="NAME", help="A dataset in the store. Repeatable.")
]
KeepOption = Annotated[bool, typer.Option(help="Whether to store the result as a run.")]
RunsOption = Annotated[
    list[str] | None, typer.Option("--run", metavar="RUN", help="A run or an acceptance. Repeatable.")
]
EndpointOption = Annotated[
    str | None,
    typer.Option("--endpoint", metavar="URL", help="Read a SPARQL endpoint in place of the store."),
]
TimeoutOption = Annotated[
    float | None,
    typer.Option("--timeout", metavar="SECONDS", help="How long to wait for the endpoint.  [default: 600]"),
]
ExportArgument = Annotated[
    Path | None, typer.Argument(metavar="[EXPORT]", help="An export folder, in place of --dataset.")
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="The same seed repeats a run.")]
DeviceOption = Annotated[str, typer.Option("--device", help="auto, cpu, cuda or cuda:N.")]
ReplaceFileOption = Annotated[
    bool, typer.Option("--replace", help="Allow overwriting a file that scenekg did not write.")
]
RestartOption = Annotated[
    bool, typer.Option("--replace", help="Start afresh, and lose what an interrupted run left.")
]


def source(store: Path | None, endpoint: str | None, timeout_s: float | None) -> "Queryable":
    """The endpoint, if one is named, or else the store."""
    return scenekg.open(store) if endpoint is None else scenekg.connect(endpoint, timeout_s=timeout_s)


def repeated(name: str, metavar: str, help_text: str) -> Any:
    """An option that may be given several times."""
    return typer.Option(name, metavar=metavar, help=f"{help_text} Repeatable.")


def fields_of(options: type, context: typer.Context) -> dict[str, Any]:
    """The running command's arguments that are fields of the dataclass ``options``."""
    return {
        field.name: context.params[field.name] for field in fields(options) if field.name in context.params
    }
