"""The course of `explore`: choose the DAGs, survey each, try its cuts, confirm what they show."""

import shlex
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from airflow_chaos.errors import InputError
from airflow_chaos.explore.baseline import Defect
from airflow_chaos.explore.cuts import Cut
from airflow_chaos.explore.findings import Suspicion, confirm
from airflow_chaos.explore.survey import Survey, survey, warn
from airflow_chaos.results import Cuts, ScenarioResult, Verdict
from airflow_chaos.runner.concurrency import all_of
from airflow_chaos.runner.run import describe_import_errors
from airflow_chaos.runner.session import Session
from airflow_chaos.scenario.mistakes import Mistake
from airflow_chaos.stack.inspection import Inspection, Wanted
from airflow_chaos.wording import names

T = TypeVar("T")


@dataclass(frozen=True)
class Choices:
    exhaustive: bool = False
    repeat: int = 1
    known: frozenset[Defect] = frozenset()  # from `--baseline`
    date: datetime | None = None
    conf: dict[str, Any] = field(default_factory=dict)
    words: tuple[str, ...] = ()  # the options that shape the cuts, for a command that tries one again


async def explore(session: Session, dag_ids: Sequence[str] | None, choices: Choices | None = None) -> None:
    """Every DAG if `dag_ids` is None."""
    choices = choices or Choices()
    inspection = await session.stack.inspect(Wanted.of(dict.fromkeys(dag_ids or (), ()), everything=dag_ids is None))
    dags = _choose_dags(inspection, dag_ids, session.options.keyword)
    if dag_ids is None:
        for file, error in inspection.import_errors.items():
            _report_untested(session, file, "inconclusive", [f"There is an import error in {file}:\n{error}"])
    if not dags:
        return
    if choices.date:
        inspection = await session.stack.inspect(Wanted.of(dict.fromkeys(dags, (choices.date,))))
    await session.serve(inspection, dags)
    surveys = await all_of(survey(session, dag, choices.date, choices.conf) for dag in dags)
    _refuse_empty_selection(session, surveys, choices)
    outputs = session.stack.project.outputs
    if outputs and dags == sorted(inspection.dags) and dag_ids is None and not any(it.leaves_files for it in surveys):
        warn(
            session,
            f"No clean run left a file in {names(outputs)}, so none is compared. Check `outputs` in chaos.yaml.",
        )
    for each in surveys:
        _report_without_cuts(session, each, surveys, named=dag_ids is not None)
    plans = [(each, _share(session, each.clean.dag, _choose_cuts(session, each, choices))) for each in surveys]
    cuts = {each.clean.dag: Cuts(found=each.found, tried=len(chosen)) for each, chosen in plans if each.cuts}
    session.out.update(cuts=cuts)
    session.terminal.expect(choices.repeat * sum(each.tried for each in cuts.values()))
    # A run that is alone empties every lane, so those come last.
    for suspicions in await all_of(_try_cuts(session, each, chosen, choices) for each, chosen in plans):
        await confirm(session, suspicions, choices.known)


def _choose_dags(inspection: Inspection, dag_ids: Sequence[str] | None, keyword: str | None) -> list[str]:
    known = sorted(inspection.dags)
    if mistakes := [str(Mistake("There is no DAG", dag, known)) for dag in dag_ids or () if dag not in known]:
        raise InputError("\n".join([*mistakes, *describe_import_errors(inspection)]))
    if not known and not inspection.import_errors:
        raise InputError("Nothing is selected: Airflow found no DAG. Check `dags` in chaos.yaml, and .airflowignore.")
    dags, text = list(dict.fromkeys(dag_ids or known)), (keyword or "").lower()
    if not any(text in dag.lower() for dag in dags):
        return dags
    # The keyword is meant for DAGs, so the others need no clean run, and one that is broken is beside the point.
    return [dag for dag in dags if any(text in name.lower() for name in (dag, *inspection.dags[dag].tasks))]


def _report_without_cuts(session: Session, own: Survey, surveys: Sequence[Survey], named: bool) -> None:
    dag = own.clean.dag
    parents = [other.clean.dag for other in surveys if dag in other.triggered]
    if own.verdict is None:
        return
    if parents:
        verdict: Verdict = "skipped"
        reasons = [f"Its tasks are tested as part of {parents[0]}, which triggers it. By itself:", *own.reasons]
    else:
        verdict, reasons = "inconclusive" if named else own.verdict, list(own.reasons)
    # A DAG that one shard could not test has lost that shard's cuts, so each must say so.
    if verdict == "inconclusive" or _share(session, dag, session.options.matching([dag], str)):
        _report_untested(session, dag, verdict, reasons)


def _report_untested(session: Session, name: str, verdict: Verdict, reasons: Sequence[str]) -> None:
    session.terminal.expect(1)
    session.report(session.next_place(), ScenarioResult(name=name, dag=name, verdict=verdict, reasons=tuple(reasons)))


def _choose_cuts(session: Session, own: Survey, choices: Choices) -> list[Cut]:
    cuts = [cut for cut in own.cuts if cut.sampled or choices.exhaustive]
    return session.options.matching(cuts, lambda cut: own.scenario(cut).name)


def _share(session: Session, dag: str, items: Sequence[T]) -> list[T]:
    """Each DAG is dealt out by itself, so that shards agree on it whatever they made of the others."""
    index, count = session.options.shard or (1, 1)
    return replace(session.options, shard=((index + zlib.crc32(dag.encode())) % count + 1, count)).share_of(items)


def _refuse_empty_selection(session: Session, surveys: Sequence[Survey], choices: Choices) -> None:
    untested = [each for each in surveys if each.verdict]
    if not (
        session.out.has_results
        or any(_choose_cuts(session, each, choices) for each in surveys)
        or any(each.verdict == "inconclusive" for each in untested)
        or session.options.matching(untested, lambda each: each.clean.dag)
    ):
        raise InputError(
            f"Nothing is selected: no cut to be tried matches -k {session.options.keyword!r}. "
            "Cuts have names such as 'orders: drop warehouse at after_commit #2 of load'."
        )


async def _try_cuts(session: Session, own: Survey, cuts: Sequence[Cut], choices: Choices) -> list[Suspicion]:
    """Reports the cuts that show nothing, and returns the rest."""

    async def attempt(cut: Cut, place: int) -> Suspicion | None:
        scenario = own.scenario(cut)
        again = _command_for(session, scenario.dag, scenario.name, choices)
        result = await session.attempt(scenario, explored=True)
        if result.verdict == "inconclusive" and result.run_state and not all(it.touched for it in result.faults):
            result = await session.attempt(scenario, explored=True)  # two clean runs can agree on a race by chance
        if result.verdict == "fail":
            return Suspicion(cut, scenario, result, place, again)
        session.report(place, result, again)
        return None

    outcomes = await all_of(attempt(cut, session.next_place()) for cut in cuts for _ in range(choices.repeat))
    suspicions = [outcome for outcome in outcomes if outcome]
    if suspicions:
        shown = ", ".join(sorted({finding.code for it in suspicions for finding in it.result.findings}))
        session.terminal.say(f"{own.clean.dag} showed {shown}, which will be confirmed once every cut has been tried")
    return suspicions


def _command_for(session: Session, dag: str, name: str, choices: Choices) -> str:
    program, _, _, *shared = shlex.split(session.options.replay(Path()))
    return shlex.join([program, "explore", dag, "-k", name, *choices.words, *shared])
