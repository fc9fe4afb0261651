"""Results go to stdout, as text or as JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sessvar_cli.cli.options import Request
    from sessvar_cli.reporting.rendering import Table


def show(*tables: "Table") -> None:
    from sessvar_cli.reporting.rendering import as_text

    click.echo("\n\n".join(map(as_text, tables)))


def table(header: Sequence[str] | None, rows: Sequence[Sequence[str]], labels: int = 99) -> None:
    from sessvar_cli.reporting.rendering import Table

    show(Table("", header or (), rows, labels))


def as_json(value: object) -> None:
    click.echo(json.dumps(value, indent=1))


def results(rows: Sequence[Mapping[str, Any]], request: "Request", json_only: bool) -> None:
    from sessvar_cli.reporting import tables

    if json_only:
        as_json(rows)
    else:
        show(*tables.results(rows, settings(request, rows)))


def settings(request: "Request", rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Score files have no recipe."""
    from sessvar_cli.reporting import tables

    return tables.recipe_note(request.recipe, request.config, rows) if request.source else tables.settings_note(rows)
