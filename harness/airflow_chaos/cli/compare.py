"""`compare`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_chaos.cli.app import app
from airflow_chaos.cli.shared import Config, Jobs, Keyword, Out, Platform, RealTime, Shard, make_options
from airflow_chaos.errors import InputError
from airflow_chaos.runner.options import Options

if TYPE_CHECKING:
    from airflow_chaos.compare.sides import Setup, Stored

_SIDE = "An Airflow version, or a folder of stored results. Default: the version in this side's chaos.yaml."
_SIDE_CONFIG = "This side's own chaos.yaml, with its own DAGs and requirements."
_MIGRATE = "Start each scenario on --from, migrate the database while a task waits for its retry, and finish on --to."


@app.command()
def compare(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Scenario files or folders, or with --explore, DAG ids.")
    ] = None,
    before: Annotated[str | None, typer.Option("--from", metavar="VERSION|DIR", help=_SIDE)] = None,
    after: Annotated[str | None, typer.Option("--to", metavar="VERSION|DIR", help=_SIDE)] = None,
    from_config: Annotated[Path | None, typer.Option(metavar="FILE", help=_SIDE_CONFIG)] = None,
    to_config: Annotated[Path | None, typer.Option(metavar="FILE", help=_SIDE_CONFIG)] = None,
    explore: Annotated[bool, typer.Option("--explore", help="Try the DAGs' cut points instead of scenarios.")] = False,
    platform: Platform = False,
    migrate: Annotated[bool, typer.Option("--migrate", help=_MIGRATE)] = False,
    config: Config = None,
    out: Out = None,
    jobs: Jobs = None,
    real_time: RealTime = False,
    keyword: Keyword = None,
    shard: Shard = None,
) -> None:
    """Run the same scenarios on two Airflow versions, and list what changed."""
    if not (before or after or from_config or to_config):
        raise InputError("There is nothing to compare. Name the two sides, as in --from 3.0.6 --to 3.1.8.")
    if platform and (paths or explore or migrate):
        raise InputError("--platform brings its own scenarios. Leave out the paths, --explore and --migrate.")
    options = make_options(config, out, None, jobs, real_time, keyword, shard)

    from airflow_chaos.compare.comparing import compare_results
    from airflow_chaos.compare.model import Comparison, Side
    from airflow_chaos.compare.rendering import print_comparison, write_comparison
    from airflow_chaos.compare.sides import Live, Setup, run_sides
    from airflow_chaos.report.terminal import Terminal
    from airflow_chaos.runner.out_path import choose_out_folder
    from airflow_chaos.selection import select_platform, select_scenarios

    sides = {
        "from": _side("from", before, from_config, options, platform),
        "to": _side("to", after, to_config, options, platform),
    }
    setups = [side for side in sides.values() if isinstance(side, Setup)]
    if not setups and (paths or explore or platform or keyword or shard):
        raise InputError("Two stored results are compared whole. Leave out the options that choose scenarios.")
    if migrate and len(setups) < 2:
        raise InputError("--migrate runs both sides now. Give --from and --to versions, not stored results.")
    if platform:
        setups = [replace(it, scenarios=select_platform(it.project, options)) for it in setups]
    elif setups and not explore:
        # The newer project's, unless only the older has any.
        home = max(reversed(setups), key=lambda setup: (setup.project.root / "scenarios").is_dir())
        scenarios = select_scenarios(paths, home.project, options)
        setups = [replace(it, scenarios=scenarios) for it in setups]
    sides |= {setup.name: setup for setup in setups}
    same_dags = not platform and len(setups) == 2 and setups[0].options.config == setups[1].options.config
    folder = choose_out_folder(setups[-1].project.root if setups else Path.cwd(), out)

    with Terminal() as terminal:
        old, new = (Live(it, folder, terminal) if isinstance(it, Setup) else it for it in sides.values())
        if migrate and isinstance(old, Live) and isinstance(new, Live):
            new.migrate_from(old)
        if explore:
            run_sides(old, new, lambda side, session: side.explore(session, list(map(str, paths or ()))))
        else:
            run_sides(old, new, lambda side, session: side.run_files(session, strict=same_dags and side is old))
    described = [
        Side(airflow_version=it.results.airflow_version, folder=os.path.relpath(it.folder, folder)) for it in (old, new)
    ]
    outcome = compare_results(old.results, new.results)
    comparison = Comparison(before=described[0], after=described[1], **vars(outcome))
    write_comparison(comparison, old.results, new.results, folder)
    print_comparison(comparison, folder, terminal)
    raise typer.Exit(comparison.exit_code)


def _side(name: str, written: str | None, config: Path | None, options: Options, platform: bool) -> "Setup | Stored":
    from airflow_chaos.compare.sides import Setup, Stored
    from airflow_chaos.report.files import RESULTS, read_results
    from airflow_chaos.report.masking import mask_results
    from airflow_chaos.selection import platform_project, project_of

    if written is None or (re.fullmatch(r"v?\d+(\.\w+)*", written) and not Path(written, RESULTS).exists()):
        options = replace(options, airflow=written, config=config or options.config)
        return Setup(name, platform_project(options) if platform else project_of(options), options)
    path = Path(written)
    if not path.exists():
        raise InputError(f"--{name} {written} is neither an Airflow version, such as 3.1.8, nor a folder of results.")
    if config:
        raise InputError(
            f"--{name} {written} names stored results, which are not run again. Leave out --{name}-config."
        )
    return Stored(path if path.is_dir() else path.parent, mask_results(read_results(path)))
