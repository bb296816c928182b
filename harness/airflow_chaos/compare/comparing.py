"""Two sets of results in, and what differs out. Nothing here runs anything."""

from collections import defaultdict

from airflow_chaos.compare.model import Change, Kind, Note
from airflow_chaos.compare.pair import UNTESTED, Outcome, Pair
from airflow_chaos.explore.baseline import Defect, defects_in, excuse_known
from airflow_chaos.results import Imports, Results, ScenarioResult

Runs = dict[tuple[str, str], list[ScenarioResult]]  # by DAG and name


def runs_of(results: Results) -> Runs:
    runs: Runs = defaultdict(list)
    for scenario in results.scenarios:
        runs[scenario.dag, scenario.name].append(scenario)
    return dict(runs)


def compare_results(before: Results, after: Results) -> Outcome:
    outcome, old, new = Outcome(), runs_of(before), runs_of(after)
    lost: set[str] = set()
    gained: set[str] = set()
    if before.imports and after.imports:
        _compare_imports(before.imports, after.imports, list(old | new), outcome)
        gained = after.imports.dags.keys() - before.imports.dags.keys()
        lost = before.imports.dags.keys() - after.imports.dags.keys()
        lost |= before.imports.errors.keys() ^ after.imports.errors.keys()  # `explore` lists these as DAGs
    explored = (_explored(before) & _explored(after)) - gained
    for dag in explored:
        _stand_in_for_cuts(dag, old, new)
        _stand_in_for_cuts(dag, new, old)
    known = {defect for run in before.scenarios for defect in defects_in(run)}
    for dag, name in old | new:
        if dag in lost:
            continue
        if dag in gained:
            outcome.not_judged += _doubts(new.get((dag, name), []), "Its DAG is only on the --to side.")
        elif (dag, name) in old and (dag, name) in new:
            Pair(old[dag, name], new[dag, name], outcome).compare()
        elif (dag, name) in old and dag in explored:
            message = "This cut is no longer tried, since the DAG's cut points differ."
            outcome.changes.append(Change(scenario=name, dag=dag, kind="change", aspect="scenario", message=message))
        elif (dag, name) in old:
            outcome.not_judged.append(Note(scenario=name, dag=dag, message="It was not run on the --to side."))
        elif dag in explored:
            _new_cut(new[dag, name], known, bool(before.shard), outcome)
        else:
            _new_scenario(new[dag, name], "It was not run on the --from side.", outcome)
    for option, side in (("--from", before), ("--to", after)):
        if side.interrupted:
            outcome.not_judged.append(Note(scenario="the whole run", message=f"The {option} side was interrupted."))
    if not (outcome.compared or outcome.not_judged or outcome.changes or after.shard):
        outcome.not_judged.append(Note(scenario="the whole run", message="No scenario ran on both sides."))
    return outcome


def _compare_imports(before: Imports, after: Imports, scenarios: list[tuple[str, str]], outcome: Outcome) -> None:
    explained = set()
    directions: tuple[tuple[Kind, Imports, Imports], ...] = (("regression", before, after), ("fix", after, before))
    for kind, having, lacking in directions:
        for dag, file in having.dags.items():
            if dag in lacking.dags:
                continue
            explained.add(file)
            cause = f"{file}: {_last_line(lacking.errors[file])}" if file in lacking.errors else "no file defines it"
            state = "no longer imports" if kind == "regression" else "imports now. Before"
            for name in [name for of, name in scenarios if of == dag] or [dag]:
                message = f"The DAG `{dag}` {state}: {cause}"
                outcome.changes.append(Change(scenario=name, dag=dag, kind=kind, aspect="import", message=message))
    for file, error in (before.errors | after.errors).items():
        cause = _last_line(error)
        if file in before.errors and file in after.errors:
            outcome.failing_on_both.append(Note(scenario=file, message=f"It imports on neither side: {cause}"))
        elif file not in explained:
            kind, state = ("regression", "is new") if file in after.errors else ("fix", "is gone")
            message = f"An import error in {file} {state}: {cause}"
            outcome.changes.append(Change(scenario=file, kind=kind, aspect="import", message=message))


def _last_line(error: str) -> str:
    return error.strip().rpartition("\n")[2]


def _stand_in_for_cuts(dag: str, lacking: Runs, having: Runs) -> None:
    """Where `explore` could not test a DAG on one side, its one entry is set against a cut of the other side."""
    if (dag, dag) in lacking and (dag, dag) not in having and lacking[dag, dag][0].verdict in UNTESTED:
        cuts = [having.pop(key) for key in list(having) if key[0] == dag]
        having[dag, dag] = [run.model_copy(update={"name": dag}) for run in cuts[0]]


def _new_cut(runs: list[ScenarioResult], known: set[Defect], sharded: bool, outcome: Outcome) -> None:
    """A shard does not hold all that was known: with other cut points, each shard is dealt other cuts."""
    run = runs[0]
    unknown = [[it for it in each.findings if Defect.of(run.dag, it) not in known] for each in runs]
    if all(unknown) and not sharded:
        message = f"This cut is new. It finds `{unknown[0][0].code}`: {unknown[0][0].message}"
        outcome.changes.append(
            Change(scenario=run.name, dag=run.dag, kind="regression", aspect="scenario", message=message)
        )
    else:
        _new_scenario([excuse_known(each, known) for each in runs], "This cut is new.", outcome)


def _new_scenario(runs: list[ScenarioResult], message: str, outcome: Outcome) -> None:
    if doubts := _doubts(runs, message):
        outcome.not_judged += doubts
    else:
        name, dag = runs[0].name, runs[0].dag
        outcome.changes.append(Change(scenario=name, dag=dag, kind="change", aspect="scenario", message=message))


def _doubts(runs: list[ScenarioResult], lead: str) -> list[Note]:
    """About a scenario that has nothing to be compared with."""
    verdicts = {run.verdict for run in runs}
    if "fail" not in verdicts and verdicts != {"inconclusive"}:
        return []
    told = "It fails now." if "fail" in verdicts else f"It is inconclusive. {' '.join(runs[0].reasons)}"
    return [Note(scenario=runs[0].name, dag=runs[0].dag, message=f"{lead} {told}")]


def _explored(side: Results) -> set[str]:
    """The DAGs of which a scenario that the side lacks is a cut point that it lacks."""
    return {run.dag for run in side.scenarios} if "explore" in side.command and not side.interrupted else set()
