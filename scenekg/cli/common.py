"""Options and output that several commands share."""

import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import scenekg

if TYPE_CHECKING:
    import pandas as pd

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


def source(store: Path | None, endpoint: str | None, timeout_s: float | None) -> "Queryable":
    """The endpoint, if one is named, or else the store."""
    return scenekg.open(store) if endpoint is None else scenekg.connect(endpoint, timeout_s=timeout_s)


def print_table(table: "pd.DataFrame", table_format: TableFormat) -> None:
    """Print a result on standard output."""
    if table_format == "csv":
        table.to_csv(sys.stdout, index=False, lineterminator="\n", quoting=csv.QUOTE_MINIMAL)
    elif table_format == "json":
        print(table.to_json(orient="records", date_format="iso", force_ascii=False, double_precision=15))
    else:
        print_aligned(list(table.columns), [_cells(table.iloc[:, i]) for i in range(table.shape[1])])


def print_aligned(header: list[str], columns: list[list[str]]) -> None:
    """Print columns of text side by side. Control characters are shown escaped, never sent."""
    shown = [
        [cell if cell.isprintable() else repr(cell)[1:-1] for cell in (str(name), *column)]
        for name, column in zip(header, columns, strict=True)
    ]
    widths = [min(max(map(len, column)), 100) for column in shown]
    rows = zip(*shown, strict=True)
    sys.stdout.writelines("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def _cells(column: "pd.Series") -> list[str]:
    show = (lambda value: f"{round(value, 4):.10g}") if column.dtype.kind == "f" else str
    return ["" if absent else show(value) for value, absent in zip(column, column.isna(), strict=True)]
