"""Parses the DAG folder with Airflow and describes what it finds.

Arguments: a JSON file {"dags": {id: [dates]}, "all": bool, "fatal": {file: error}}, the file to write the answer to,
and one that names the DAG file to blame if this process ends without an answer.
"""

from __future__ import annotations

import ast
import contextlib
import faulthandler
import importlib
import json
import os
import re
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from . import dags
from .timetables import Schedule

# Safe to import before a fork, and slow enough to matter.
_WORTH_PRELOADING = re.compile(r"airflow\b|(psycopg2?|sqlalchemy|pandas|numpy|requests|boto3|pendulum)$")


def main() -> None:
    from airflow import settings

    request = json.loads(Path(sys.argv[1]).read_bytes())
    folder = Path(settings.DAGS_FOLDER)
    sys.path.append(str(folder))
    dags.adjusting = False
    _load_plugins()
    sources = {path: path.read_text(errors="replace") for path in _dag_files(folder)}
    wanted = set(request["dags"])
    answer: dict[str, Any] = {"dags": {}, "intervals": {}, "import_errors": request["fatal"], "valid_until": []}
    imported = set(sys.modules)
    # In a large project, the files that name a wanted DAG are usually all that need parsing.
    for path in sorted(sources, key=lambda path: not any(dag_id in sources[path] for dag_id in wanted)):
        if not request["all"] and wanted <= set(answer["dags"]):
            break
        name = str(path.relative_to(folder))
        if name in answer["import_errors"]:
            continue
        try:
            with _blamed_on(name, Path(sys.argv[3])), _silenced():
                found = _parse(path)
            for dag in found:
                schedule = Schedule(dag)
                dates = request["dags"].get(dag.dag_id) or schedule.first_date()
                answer["intervals"][dag.dag_id] = schedule.intervals(dates)
                answer["dags"][dag.dag_id] = spec = _describe_dag(dag, name, schedule)
                answer["valid_until"].append(schedule.changes_at.timestamp())
                wanted |= set(spec["triggers"])
            imported |= _imports(sources[path])
        except Exception as error:
            answer["import_errors"][name] = str(error).strip()
    answer["preload"] = sorted(name for name in imported | set(sys.modules) if _WORTH_PRELOADING.match(name))
    Path(sys.argv[2]).write_text(json.dumps(answer, default=datetime.isoformat))


def _dag_files(folder: Path) -> list[Path]:
    from airflow.configuration import conf
    from airflow.utils.file import find_path_from_directory

    found = find_path_from_directory(folder, ".airflowignore", conf.get("core", "dag_ignore_file_syntax"))
    return sorted(path for path in map(Path, found) if path.suffix in (".py", ".zip"))


def _load_plugins() -> None:
    """A plugin may put modules or timetables in place that DAG files rely on."""
    from airflow import plugins_manager

    getattr(plugins_manager, "ensure_plugins_loaded", lambda: None)()


@contextlib.contextmanager
def _blamed_on(name: str, note: Path) -> Iterator[None]:
    """A bare `except` swallows Airflow's import timeout, so a hang is ended when its DAG processor would end it."""
    from airflow.configuration import conf

    patience = conf.getint("core" if _airflow_version() < (3,) else "dag_processor", "dag_file_processor_timeout")
    with note.open("w") as file:
        print(name, file=file, flush=True)
        faulthandler.dump_traceback_later(patience, exit=True, file=file)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            note.unlink()


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """A file that prints in a loop would fill the disk before its import timed out."""
    with contextlib.ExitStack() as undo:
        nowhere = undo.enter_context(open(os.devnull, "w"))
        for descriptor in (1, 2):
            original = os.dup(descriptor)
            undo.callback(os.close, original)
            undo.callback(os.dup2, original, descriptor)
            os.dup2(nowhere.fileno(), descriptor)
        yield


def _parse(path: Path) -> list[Any]:
    try:
        module = importlib.import_module("airflow.dag_processing.dagbag")
    except ModuleNotFoundError:
        module = importlib.import_module("airflow.models.dagbag")
    bag = module.DagBag(dag_folder=str(path))
    if bag.import_errors:
        raise ImportError("\n".join(bag.import_errors.values()))
    return list(bag.dags.values())


def _imports(source: str) -> set[str]:
    """Those inside functions too, which parsing does not run."""
    names = set()
    with contextlib.suppress(SyntaxError, ValueError):  # a zip file
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module:
                names.add(node.module)
    return names


def _describe_dag(dag: Any, file: str, schedule: Schedule) -> dict[str, Any]:
    from airflow.configuration import conf

    tasks = _upstream_first(dag)
    triggers = [_setting(task, "trigger_dag_id") for task in tasks if _is_a(task, "TriggerDagRunOperator")]
    reason = None
    if triggers:
        reason = "it triggers another DAG"
    elif any(task.depends_on_past for task in tasks):
        reason = "a task depends on past runs"
    elif any(_is_a(task, "ExternalTaskSensor") for task in tasks):
        reason = "it waits for another DAG"
    return {
        "id": dag.dag_id,
        "file": file,
        "tasks": {task.task_id: _describe_task(task) for task in tasks},
        "period": schedule.period,
        "start_date": schedule.start,
        "end_date": dag.end_date,
        "dagrun_timeout": _seconds(dag.dagrun_timeout),
        "max_active_runs": dag.max_active_runs,
        "max_task_retry_delay": conf.getint("core", "max_task_retry_delay"),
        "fail_fast": bool(getattr(dag, "fail_fast", None) or getattr(dag, "fail_stop", None)),
        "has_failure_callback": bool(dag.on_failure_callback),
        "triggers": sorted({dag_id for dag_id in triggers if isinstance(dag_id, str)}),
        "serial_reason": reason,
    }


def _upstream_first(dag: Any) -> list[Any]:
    from graphlib import TopologicalSorter

    order = TopologicalSorter({task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks}).static_order()
    return [dag.task_dict[task_id] for task_id in order]


def _describe_task(task: Any) -> dict[str, Any]:
    from airflow.configuration import conf

    backoff = task.retry_exponential_backoff
    if backoff is True or (backoff and _airflow_version() < (3, 2)):  # a multiplier only from 3.2
        backoff = 2
    default_delay = timedelta(seconds=conf.getint("core", "default_task_retry_delay"))
    return {
        "operator": task.operator_name,
        "upstream": sorted(task.upstream_task_ids),
        "trigger_rule": getattr(task.trigger_rule, "value", task.trigger_rule),
        "retries": task.retries or 0,
        "retries_from": _origin(task, "retries", conf.getint("core", "default_task_retries")),
        "retry_delay": _seconds(task.retry_delay),
        "retry_delay_from": _origin(task, "retry_delay", default_delay),
        "backoff": float(backoff or 0),
        "max_retry_delay": _seconds(task.max_retry_delay),
        "has_retry_policy": getattr(task, "retry_policy", None) is not None,
        "execution_timeout": _seconds(task.execution_timeout),
        "callbacks": {kind: len(dags.callbacks_of(task, kind)) for kind in dags.CALLBACK_KINDS},
        "mapped": hasattr(task, "partial_kwargs") or task.get_closest_mapped_task_group() is not None,
        "depends_on_past": task.depends_on_past,
        "is_setup": task.is_setup,
        "is_teardown": task.is_teardown,
        "pool": task.pool,
    }


def _origin(task: Any, name: str, default: Any) -> str:
    """Airflow merges these before the task sees them, so one that repeats an inherited value counts as inheriting."""
    inherited = dict(task.dag.default_args)
    groups = []
    group = task.task_group
    while group is not None:
        groups.append(group)
        group = group.parent_group
    for group in reversed(groups):
        inherited.update(group.default_args or {})
    value = _seconds(getattr(task, name))
    if name in inherited:
        return "default_args" if value == _seconds(inherited[name]) else "task"
    given = name in getattr(task, "_BaseOperator__init_kwargs", {})
    return "task" if given or value != _seconds(default) else "default"


def _is_a(task: Any, operator: str) -> bool:
    kind = task.operator_class if isinstance(task.operator_class, type) else type(task)
    return any(base.__name__ == operator for base in kind.__mro__)


def _setting(task: Any, name: str) -> Any:
    return getattr(task, "partial_kwargs", {}).get(name, getattr(task, name, None))


def _seconds(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value


def _airflow_version() -> tuple[int, ...]:
    import airflow

    return tuple(int(part) for part in airflow.__version__.split(".")[:2])
