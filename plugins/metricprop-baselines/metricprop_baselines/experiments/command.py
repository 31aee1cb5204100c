"""The `reproduce` commands."""

import math
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Repeat a paper's experiments on a folder of data sets.", no_args_is_help=True
)

_REPEATS, _QUICK_REPEATS = 30, 3


def _names(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


@app.command("isd", help="ISD, ICML 2009: Table 1, graph refinements, amount of labels, time.")
@app.command("ismets", help="ISMETS, AAAI 2016: Table 1, amount of labels, bases, two moons, time.")
def _reproduce(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="Data files, and optionally index.csv.")],
    output: Annotated[
        Path | None,
        typer.Option(help="Where results and stored runs go.", show_default="results/PAPER"),
    ] = None,
    sets: Annotated[
        list[str] | None,
        typer.Option(help="Names with commas between, or 'all'.", show_default="the paper's"),
    ] = None,
    stand_ins: Annotated[
        Path | None, typer.Option(help="Another folder, with the stand-ins for images or genes.")
    ] = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            help="Columns of Table 1, or any registered recipes.", show_default="the paper's"
        ),
    ] = None,
    parts: Annotated[
        list[str] | None,
        typer.Option(
            help="Of table, labels, refinements (isd), bases and moons (ismets).",
            show_default="all",
        ),
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(min=1, help="Splits of each set.", show_default=str(_REPEATS))
    ] = None,
    cap: Annotated[
        list[str] | None,
        typer.Option(help="Fewer repeats for a set, method or part: FSSM=5, letter:LMNN=0."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help=f"The four smallest sets, {_QUICK_REPEATS} repeats.")
    ] = False,
    minutes: Annotated[
        float | None,
        typer.Option(min=0, help="Hand out no runs after this long; 0 only reports stored ones."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Local processes.", show_default="one a core")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="The address of a Dask scheduler, to use its workers.")
    ] = None,
    keep_stale: Annotated[
        bool, typer.Option("--keep-stale", help="Reuse runs that other versions made.")
    ] = False,
) -> None:
    from metricprop.model_selection import Runner, failures
    from metricprop_baselines.experiments import papers, reports
    from metricprop_baselines.experiments.reproduce import reproduce

    paper = papers.ISD if context.info_name == "isd" else papers.ISMETS
    output = output or Path("results", paper.title.lower())
    runner = Runner(
        store=output / "store",
        jobs=jobs or -1,
        scheduler=scheduler,
        minutes=math.inf if minutes is None else minutes,
        keep_stale=keep_stale,
    )
    results = reproduce(
        paper,
        folder,
        output,
        runner,
        sets=_names(sets),
        methods=_names(methods),
        parts=_names(parts),
        repeats=repeats or (_QUICK_REPEATS if quick else _REPEATS),
        caps=_names(cap),
        quick=quick,
        stand_ins=stand_ins,
    )
    table = results[results["study"] == "table"].dropna(subset="error")
    if len(table):
        typer.echo(reports.table_one_markdown(paper, table))
    runner.say(f"The results are in {output}.")
    if failed := failures(results):
        runner.say("\n".join(failed))
        raise typer.Exit(1)
