"""`unexpected-state`, between tasks: downstream states follow each trigger rule, and the run's follows its tasks.

A skip is never questioned: any operator may skip what follows it, and so may dagrun_timeout.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain

from airflow_chaos.checks.digest import FAILED, FINISHED, Digest, Instance, Step
from airflow_chaos.checks.finding import once_per_task
from airflow_chaos.checks.transitions import unexpected
from airflow_chaos.dagspec import TaskSpec
from airflow_chaos.history import History, Try
from airflow_chaos.results import Finding
from airflow_chaos.wording import listing

_SUCCESS = frozenset({"success"})
_NOT_FAILED = frozenset({"success", "skipped"})
# Rule: the states that every upstream instance must be in, and those that at least one must be in.
_TO_START: dict[str, tuple[frozenset[str] | None, frozenset[str] | None]] = {
    "all_success": (_SUCCESS, None),
    "all_failed": (FAILED, None),
    "all_done": (FINISHED, None),
    "all_done_setup_success": (FINISHED, None),
    "all_done_min_one_success": (FINISHED, _SUCCESS),
    "all_skipped": (frozenset({"skipped"}), None),
    "one_success": (None, _SUCCESS),
    "one_failed": (None, FAILED),
    "one_done": (None, frozenset({"success", "failed"})),
    "none_failed": (_NOT_FAILED, None),
    "none_failed_min_one_success": (_NOT_FAILED, _SUCCESS | {"removed"}),
    "none_failed_or_skipped": (_NOT_FAILED, None),
    "none_skipped": (FINISHED - {"skipped"}, None),
}
_PASS_FAILURE_ON = frozenset({"all_success", "none_failed", "none_failed_min_one_success", "none_failed_or_skipped"})
_NEED_ONE_SUCCESS = frozenset({"one_success", "all_done_min_one_success", "none_failed_min_one_success"})


class _States:
    """The state of every instance, as the history is replayed."""

    def __init__(self) -> None:
        self._by_index: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
        self._counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    def move(self, of: Try, state: str) -> None:
        states, counts = self._by_index[of.run, of.task], self._counts[of.run, of.task]
        for index in {of.map_index, -1} & states.keys():
            counts[states.pop(index)] -= 1
        states[of.map_index] = state
        counts[state] += 1

    def of_task(self, run: str, task: str) -> set[str]:
        return set(+self._counts[run, task]) or {"none"}

    def beside(self, of: Try, task: str) -> set[str]:
        """In a mapped group only the upstream instance of the same index counts, and groups are not recorded."""
        states = self._by_index[of.run, task]
        return {states[of.map_index]} if of.map_index in states else set()


def check_trigger_rules(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    return once_per_task(chain(_replay(digest), _ended_runs(digest, digest.settled), _ended_runs(digest, digest.end)))


def _replay(digest: Digest) -> Iterator[Finding]:
    states = _States()
    failed_setups = set()
    for step, instance in digest.steps:
        of, spec, dag = step.event.of, instance.spec, digest.dag(instance.of.run)
        states.move(of, step.state)
        if not spec or not dag:
            continue
        if spec.is_setup and step.state in FAILED:
            failed_setups.add(of.run)
        if step.previous != "none" or not spec.upstream:
            continue
        if step.state in ("scheduled", "success", "deferred"):
            wrong = not _may_start(states, of, spec, dag.tasks)
        else:
            # A failed setup reaches past its neighbours, and a mapped task with no input is upstream_failed too.
            excused = spec.mapped or of.run in failed_setups
            wrong = step.state == "upstream_failed" and not excused and not _may_inherit_failure(states, of, spec)
        if wrong:
            yield _broken_rule(states, step, spec)


def _may_start(states: _States, of: Try, spec: TaskSpec, tasks: dict[str, TaskSpec]) -> bool:
    for_every, for_one = _TO_START.get(spec.trigger_rule, (None, None))
    binding: set[str] = set()
    seen: set[str] = set()
    for task in spec.upstream:
        seen |= (current := states.of_task(of.run, task))
        binding |= states.beside(of, task) if spec.mapped and tasks[task].mapped else current
    return (for_every is None or binding - {"removed"} <= for_every) and (for_one is None or bool(seen & for_one))


def _may_inherit_failure(states: _States, of: Try, spec: TaskSpec) -> bool:
    seen = set().union(*(states.of_task(of.run, task) for task in spec.upstream))
    if spec.trigger_rule in _PASS_FAILURE_ON and seen & FAILED:
        return True
    if spec.trigger_rule in _NEED_ONE_SUCCESS:
        return "success" not in seen
    # A teardown's rule looks at its setups alone, and a rule that is newer than this table is trusted.
    return spec.trigger_rule == "all_done_setup_success" or spec.trigger_rule not in {*_TO_START, "always"}


def _broken_rule(states: _States, step: Step, spec: TaskSpec) -> Finding:
    of = step.event.of
    upstream = listing(f"`{task}` was {'/'.join(sorted(states.of_task(of.run, task)))}" for task in spec.upstream)
    return unexpected(
        of, f"`{of.label}` became {step.state} while {upstream}, which its trigger rule, {spec.trigger_rule}, forbids."
    )


def _ended_runs(digest: Digest, position: int) -> Iterator[Finding]:
    outcomes = {run: digest.state_of_run(position, run) for run in digest.runs}
    instances = [(instance, instance.state_at(position)) for instance in digest.instances_at(position)]
    failed = {(instance.of.run, instance.of.task) for instance, state in instances if state in FAILED}
    inner = {(each.of.run, task) for each, _ in instances if each.spec for task in each.spec.upstream}
    for instance, state in instances:
        of, spec = instance.of, instance.spec
        if spec is None or spec.is_teardown or not _exists(digest, instance):
            continue
        failed_leaf = state in FAILED and (of.run, of.task) not in inner
        if outcomes[of.run] == "success" and (state not in FINISHED or failed_leaf):
            yield unexpected(of, f"The run ended green while `{of.label}` was in state {state}.")
        elif outcomes[of.run] == "failed" and state == "none" and spec.trigger_rule in _PASS_FAILURE_ON:
            cause = next((task for task in spec.upstream if (of.run, task) in failed), None)
            if cause and not spec.mapped:
                yield unexpected(of, f"`{cause}` failed and the run ended, but `{of.label}` is not upstream_failed.")


def _exists(digest: Digest, instance: Instance) -> bool:
    """A task whose own start_date or end_date excludes the run has no instance in it."""
    clean = digest.start.clean
    in_clean = clean is not None and instance.run.role != "earlier" and digest.clean_label(instance.of) in clean.tasks
    return in_clean or bool(instance.steps)
