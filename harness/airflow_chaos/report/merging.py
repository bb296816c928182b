"""Reads stored results, sorts them into nights, and merges the shards of each."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from airflow_chaos.errors import InputError
from airflow_chaos.report.files import read_results
from airflow_chaos.results import Cuts, Results, ScenarioResult

# Long enough for shards that queue for a CI runner, and short of the next night.
NIGHT_S = 12 * 3600


def read_stored(paths: Sequence[Path], whole: bool) -> list[tuple[Path, Results]]:
    """Each with its folder. Unless `whole`, those too old for the newest night keep only what trends need."""
    stored: list[tuple[Path, Results]] = []
    newest = 0.0

    def kept(run: Results) -> Results:
        return run if whole or newest - _began(run) <= NIGHT_S else _outline(run)

    for path in paths:
        run = read_results(path)
        if _began(run) > newest:
            newest = _began(run)
            stored = [(folder, kept(earlier)) for folder, earlier in stored]
        stored.append(((path if path.is_dir() else path.parent).resolve(), kept(run)))
    return stored


def _outline(run: Results) -> Results:
    scenarios = tuple(
        ScenarioResult(name=it.name, dag=it.dag, verdict=it.verdict, recovery_s=it.recovery_s)
        if it.timeline.tasks
        else it
        for it in run.scenarios
    )
    return run.model_copy(update={"scenarios": scenarios})


def group_nights(results: Sequence[tuple[Path, Results]], out: Path) -> list[Results]:
    """Oldest first. Each path is the folder that its results were read from."""
    groups: list[list[Results]] = []
    open_groups: dict[tuple[str, str, int], list[Results]] = {}
    distinct = {folder.resolve(): run for folder, run in results}
    for folder, stored in sorted(distinct.items(), key=lambda item: _began(item[1])):
        run = _relocate(stored, folder, out.resolve())
        if run.shard is None:
            groups.append([run])
            continue
        if not re.fullmatch(r"[1-9]\d*/\d+", run.shard) or _shard(run)[0] > _shard(run)[1]:
            raise InputError(f"The results in {folder} are damaged: {run.shard!r} is not a shard such as 1/4.")
        key = run.command, run.airflow_version, _shard(run)[1]
        if key not in open_groups or _began(run) - _began(open_groups[key][0]) > NIGHT_S:
            open_groups[key] = []
            groups.append(open_groups[key])
        open_groups[key].append(run)
    nights = [night for group in groups for night in (_merge_sets(group) if group[0].shard else group)]
    return sorted(nights, key=_began)


def merge_workers(results: Sequence[tuple[Path, Results]], out: Path) -> Results:
    """The parts of one run that pytest-xdist's workers left in these folders."""
    parts = [_relocate(run, folder.resolve(), out.resolve()) for folder, run in results]
    merged = _merge({index: [run.model_copy(update={"interrupted": False})] for index, run in enumerate(parts, 1)})
    return merged.model_copy(update={"shard": parts[0].shard, "interrupted": any(run.interrupted for run in parts)})


def _began(run: Results) -> float:
    return run.started_at.timestamp() if run.started_at else 0


def _shard(run: Results) -> tuple[int, int]:
    index, count = str(run.shard).split("/")
    return int(index), int(count)


def _relocate(run: Results, folder: Path, out: Path) -> Results:
    scenarios = tuple(
        scenario.model_copy(update={"folder": os.path.relpath(folder / scenario.folder, out)})
        if scenario.folder
        else scenario
        for scenario in run.scenarios
    )
    return run.model_copy(update={"scenarios": scenarios})


def _merge_sets(runs: list[Results]) -> list[Results]:
    """Several complete sets of shards are several runs of the suite, however close in time."""
    shards: dict[int, list[Results]] = {index: [] for index in range(1, _shard(runs[0])[1] + 1)}
    for run in runs:
        shards[_shard(run)[0]].append(run)
    if len({len(copies) for copies in shards.values()}) > 1:
        return [_merge(shards)]
    whole_sets = zip(*shards.values(), strict=True)
    return [_merge({index: [run] for index, run in enumerate(whole, 1)}) for whole in whole_sets]


def _merge(shards: dict[int, list[Results]]) -> Results:
    runs = [run for copies in shards.values() for run in copies]
    notices = [notice for run in runs for notice in run.notices]
    scenarios = [scenario for run in runs for scenario in run.scenarios]
    for index, copies in shards.items():
        name = f"{index}/{len(shards)}"
        if len(copies) > 1:
            notices.append(f"Shard {name} was given {len(copies)} times. Every copy is kept, as a repeat.")
        if all(run.interrupted for run in copies):
            gap = f"Shard {name} {'was interrupted' if copies else 'is missing'}, so not all scenarios are here."
            notices.append(gap)
            # As a verdict it reaches the exit code and junit.xml, which a notice does not.
            reasons = (gap, f"Run it with --shard {name}, and give `report` its folder too.")
            scenarios.append(ScenarioResult(name=f"shard {name}", dag="", verdict="inconclusive", reasons=reasons))
    cuts: dict[str, Cuts] = defaultdict(lambda: Cuts(found=0, tried=0))
    for copies in filter(None, shards.values()):
        for dag, own in copies[-1].cuts.items():
            cuts[dag] = Cuts(found=max(cuts[dag].found, own.found), tried=cuts[dag].tried + own.tried)
    return min(runs, key=_began).model_copy(
        update={
            "shard": None,
            "proxy": "built-in" if any(run.proxy == "built-in" for run in runs) else "toxiproxy",
            "wall_s": max(run.wall_s for run in runs),
            "interrupted": False,  # said above, shard by shard
            "notices": tuple(dict.fromkeys(notices)),
            "settings": {name: value for run in runs for name, value in run.settings.items()},
            "cuts": dict(cuts),
            "scenarios": tuple(scenarios),
        }
    )
