"""Two sets of results in, and what differs out. Nothing here runs anything."""

from collections import defaultdict

from airflow_chaos.compare.model import Change, Kind, Note
from airflow_chaos.compare.pair import Outcome, Pair
from airflow_chaos.explore.baseline import Defect, defects_in
from airflow_chaos.results import Imports, Results, ScenarioResult

Runs = dict[tuple[str, str], list[ScenarioResult]]  # by DAG and name


def runs_of(results: Results) -> Runs:
    runs: Runs = defaultdict(list)
    for scenario in results.scenarios:
        runs[scenario.dag, scenario.name].append(scenario)
    return dict(runs)


def compare_results(before: Results, after: Results) -> Outcome:
    outcome, old, new = Outcome(), runs_of(before), runs_of(after)
    one_sided: set[str] = set()
    if before.imports and after.imports:
        one_sided = before.imports.dags.keys() ^ after.imports.dags.keys()
        _compare_imports(before.imports, after.imports, list(old | new), outcome)
        one_sided |= before.imports.errors.keys() ^ after.imports.errors.keys()  # `explore` lists these as DAGs
    for dag in {dag for dag, _ in old | new if _explored(dag, before, after)}:
        _stand_in_for_cuts(dag, old, new)
        _stand_in_for_cuts(dag, new, old)
    for dag, name in old | new:
        if dag in one_sided:
            continue
        if (dag, name) in old and (dag, name) in new:
            Pair(old[dag, name], new[dag, name], outcome).compare()
        elif (dag, name) in old:
            _only_before(old[dag, name][0], before, after, outcome)
        else:
            _only_after(new[dag, name], before, after, outcome)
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
    if (dag, dag) in lacking and (dag, dag) not in having and lacking[dag, dag][0].verdict == "inconclusive":
        cuts = [having.pop(key) for key in list(having) if key[0] == dag]
        having[dag, dag] = [run.model_copy(update={"name": dag}) for run in cuts[0]]


def _only_before(run: ScenarioResult, before: Results, after: Results, outcome: Outcome) -> None:
    if _explored(run.dag, before, after):
        message = "This cut is no longer tried, since the DAG's cut points differ."
        outcome.changes.append(
            Change(scenario=run.name, dag=run.dag, kind="change", aspect="scenario", message=message)
        )
    else:
        outcome.not_judged.append(Note(scenario=run.name, dag=run.dag, message="It was not run on the --to side."))


def _only_after(runs: list[ScenarioResult], before: Results, after: Results, outcome: Outcome) -> None:
    run = runs[0]
    kind: Kind = "change"
    explored = _explored(run.dag, before, after)
    message = "This cut is new." if explored else "It was not run on the --from side."
    known = {defect for earlier in before.scenarios if earlier.dag == run.dag for defect in defects_in(earlier)}
    unknown = [[it for it in each.findings if Defect.of(run.dag, it) not in known] for each in runs]
    if explored and all(unknown):
        kind, message = "regression", f"{message} It finds `{unknown[0][0].code}`: {unknown[0][0].message}"
    elif any(unknown) if explored else any(each.verdict == "fail" for each in runs):
        outcome.not_judged.append(Note(scenario=run.name, dag=run.dag, message=f"{message} It fails now."))
        return
    elif all(each.verdict == "inconclusive" for each in runs):
        message += f" It is inconclusive. {' '.join(run.reasons)}"
        outcome.not_judged.append(Note(scenario=run.name, dag=run.dag, message=message))
        return
    outcome.changes.append(Change(scenario=run.name, dag=run.dag, kind=kind, aspect="scenario", message=message))


def _explored(dag: str, before: Results, after: Results) -> bool:
    """Then a scenario that one side lacks is a cut point that it lacks."""
    finished = not (before.interrupted or after.interrupted)
    return finished and all(
        "explore" in side.command and any(run.dag == dag for run in side.scenarios) for side in (before, after)
    )
