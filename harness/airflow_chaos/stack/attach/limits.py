"""What an attached Airflow cannot be asked for, with the reason."""

from collections.abc import Iterator

from airflow_chaos.scenario import vocabulary
from airflow_chaos.scenario.attach import COMMANDED_TARGETS, AttachSettings
from airflow_chaos.scenario.mistakes import Mistake
from airflow_chaos.scenario.model import At, Expect, Fault, Scenario

_ELSEWHERE = "Run this scenario with `deployment: native` or `compose`."
_AT_KEYS = ("task", "map_index", "after")
_FLEETING_STATES = ("deferred", "up_for_reschedule", "awaiting_input", "restarting", "none")


def refusals(scenario: Scenario, settings: AttachSettings, version: tuple[int, ...]) -> Iterator[Mistake]:
    for index, fault in enumerate(scenario.faults):
        yield from (mistake.under("faults", index) for mistake in (*_of_fault(fault, settings), *_of_at(fault.at)))
    yield from (mistake.under("expect") for mistake in _of_expect(scenario.expect, settings, version))


def _of_fault(fault: Fault, settings: AttachSettings) -> Iterator[Mistake]:
    kind, target = fault.kind, fault.target
    if kind in vocabulary.NETWORK_KINDS:
        if target not in settings.proxies:
            remedy = "Name one under `attach.toxiproxy.proxies` in chaos.yaml."
            yield Mistake("attach has no proxy in front of", target, remedy=remedy, location=(kind,))
    elif kind in vocabulary.PROCESS_KINDS and target in COMMANDED_TARGETS:
        commands, key = settings.commands.get(target, {}).get(kind), f"attach.commands.{target}.{kind}"
        if commands is None:
            remedy = f"Give one as `{key}` in chaos.yaml."
            yield Mistake(f"attach has no command to {kind}", target, remedy=remedy, location=(kind,))
        elif fault.duration and commands.heal is None:
            remedy = "Remove `for`, or give `inject` and `heal` there."
            yield Mistake(f"`{key}` is one command, which cannot last", remedy=remedy, location=("for",))
    elif kind != "clear":
        problem = f"`{kind}: {target}` needs the agent inside Airflow, and attach installs nothing there"
        yield Mistake(problem, remedy=_ELSEWHERE, location=(kind,))
    elif fault.at:
        yield Mistake("attach clears only a run that has ended", remedy="Remove `at`.", location=("at",))


def _of_at(at: At | None) -> Iterator[Mistake]:
    for name, field in At.model_fields.items():
        if at and name not in _AT_KEYS and getattr(at, name) != field.default:
            key = field.alias or name
            problem = "attach has no tap, so `at` takes only `task` and `after`, not"
            yield Mistake(problem, key, remedy=_ELSEWHERE, location=("at", key))


def _of_expect(expect: Expect, settings: AttachSettings, version: tuple[int, ...]) -> Iterator[Mistake]:
    if expect.tables and not settings.warehouse:
        remedy = "Set `attach.warehouse.dsn_env` in chaos.yaml."
        yield Mistake("attach has no DSN to count rows by", remedy=remedy, location=("tables",))
    for label, task in expect.tasks.items():
        problems = {
            "callbacks": task.callbacks and "Airflow's API does not show callbacks",
            "waits": task.waits and version < (3, 4) and "before 3.4, Airflow's API does not show the wait that it set",
            "states": set(task.states or ()).intersection(_FLEETING_STATES)
            and f"Airflow's API keeps no record of {', '.join(_FLEETING_STATES)}",
        }
        for key, problem in problems.items():
            if problem:
                remedy = f"Remove `{key}`, or use another deployment."
                yield Mistake(f"{problem}, so attach cannot check this", remedy=remedy, location=("tasks", label, key))
