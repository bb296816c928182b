"""`poisoned-retry`: a try that no fault touched does not fail, if the task succeeded in the clean run."""

import re
from collections import Counter
from collections.abc import Iterator

from airflow_chaos.checks import repairs
from airflow_chaos.checks.digest import FAILED, TRY_FAILED, Attempt, Digest
from airflow_chaos.checks.finding import about
from airflow_chaos.checks.story import Story
from airflow_chaos.checks.touch import reports_failed_run, stopped_by_fail_fast
from airflow_chaos.history import CleanRun, History, Refused, Try
from airflow_chaos.results import Finding
from airflow_chaos.scenario.vocabulary import EXPLORED
from airflow_chaos.wording import quote, sentence, try_of

_REMOVES = re.compile(r"\b(drop\s+table|rename\s+to)\b", re.IGNORECASE)


def check_poisoned_retries(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    story = Story(digest)
    first_of_task: dict[tuple[str, str], Attempt] = {}
    for attempt in _poisoned(story):
        first_of_task.setdefault((digest.runs[attempt.of.run].dag, attempt.of.task), attempt)
    victim = story.victim if first_of_task else None
    return (_finding(story, attempt, victim) for attempt in first_of_task.values())


def _poisoned(story: Story) -> Iterator[Attempt]:
    digest, clean = story.digest, story.digest.start.clean
    if clean is None:
        return
    tolerated = tolerated_addresses(digest)
    refused = {refusal.of for refusal in digest.each(Refused) if refusal.address not in tolerated}
    excused = refused | _tries_after_failures(digest)
    for attempt in digest.attempts:
        if (
            attempt.failed
            and clean.tasks.get(digest.clean_label(attempt.of)) == "success"
            and "restarting" not in attempt.states
            and not story.touches.on(attempt)
            and not _fails_anyway(story, clean, attempt)
            and attempt.of not in excused
            and not reports_failed_run(digest, attempt)
            and not _only_stopped(digest, attempt)
            and not input_was_cleaned_up(digest, attempt)
        ):
            yield attempt


def blocking_tasks(story: Story) -> set[str]:
    """Poisoned instances that never succeed. What the tasks after them leave undone is no second defect."""
    digest = story.digest
    if not _is_explored(digest) or digest.state_of_run(digest.end) != "failed":
        return set()
    if story.victim and story.swallowed(story.victim):  # then the lost output is the cause, and names the culprit
        return set()
    return {it.of.label for it in _poisoned(story) if digest.instance(it.of).state_at(digest.end) == "failed"}


def input_was_cleaned_up(digest: Digest, attempt: Attempt) -> bool:
    """The run had ended, and a later task had removed this one's input, which is the way to make retries safe.

    If the task removes its own input unseen, the kill at its `end` shows that.
    """
    scenario, dag = digest.start.scenario, digest.dag(attempt.of.run)
    if not _is_explored(digest) or {fault.kind for fault in scenario.faults} != {"clear"} or dag is None:
        return False
    commits = (commit for each in digest.instance(attempt.of).attempts.values() for commit in each.commits)
    # A command gives no cause. Any other that later tasks create, such as a foreign key, shows in a clear of the run.
    unexplained = "Bash command failed" in attempt.error and all(fault.task for fault in scenario.faults)
    return (
        (unexplained or bool(re.search(repairs.MISSING_INPUT, attempt.error)))
        and any(attempt.of.task in task.upstream for task in dag.tasks.values())
        and not any(_REMOVES.search(statement) for commit in commits for statement in commit.statements)
    )


def _is_explored(digest: Digest) -> bool:
    return EXPLORED in digest.start.scenario.tags


def _only_stopped(digest: Digest, attempt: Attempt) -> bool:
    """`fail_fast` ended the try before its own code had failed."""
    if not stopped_by_fail_fast(digest, attempt):
        return False
    steps = digest.instance(attempt.of).steps
    failed = next(step.position for step in steps if step.event.of == attempt.of and step.state == "failed")
    return attempt.broke is None or attempt.broke > failed


def tolerated_addresses(digest: Digest) -> set[str]:
    """Refused addresses that a try succeeded without, such as those of telemetry."""
    return {
        refusal.address
        for refusal in digest.each(Refused)
        if (attempt := digest.attempt(refusal.of)) and "success" in attempt.states
    }


def _fails_anyway(story: Story, clean: CleanRun, attempt: Attempt) -> bool:
    """The task needed retries in the clean run too, of which only the last error is known."""
    usual = clean.errors.get(story.digest.clean_label(attempt.of))
    if usual is None:
        return False
    instance = story.digest.instance(attempt.of)
    final = "failed" in attempt.states
    if final and attempt.first > story.digest.settled:
        return False
    if re.sub(r"\d+", "", usual) == re.sub(r"\d+", "", attempt.error):
        return True
    earlier = (each for each in instance.attempts.values() if each.of.number < attempt.of.number)
    return not final and not any("success" in each.states or story.touches.on(each) for each in earlier)


def _tries_after_failures(digest: Digest) -> set[Try]:
    """Tries that their trigger rule ran after a failed task, which the clean run never asked of them."""
    failed: Counter[tuple[str, str]] = Counter()
    found = set()
    for step, instance in digest.steps:
        of = step.event.of
        upstream = instance.spec.upstream if instance.spec and instance.spec.trigger_rule != "all_success" else ()
        if step.state in TRY_FAILED and any(failed[of.run, task] for task in upstream):
            found.add(of)
        failed[of.run, of.task] += (step.state in FAILED) - (step.previous in FAILED)
    return found


def _finding(story: Story, attempt: Attempt, victim: Attempt | None) -> Finding:
    error = f" with {quote(attempt.error, 240)}" if attempt.error else ""
    message = sentence(f"{try_of(attempt.of)} failed{error}, though no fault touched it and a clean run succeeds")
    before = story.digest.instance(attempt.of).attempts.get(attempt.of.number - 1)
    statement = None
    if story.overlapped:
        message += " Another run of the same interval was at work."
    elif before and before.commits and before.commits[-1].statements and not re.match(r"File\w+Error", attempt.error):
        statement = before.commits[-1].statements[-1]
        message += f" Try {before.of.number} had committed {quote(statement)}, and then {story.cut(before)}."
    elif before:
        message += f" It started from what try {before.of.number} left when {story.cut(before)}."
    elif victim and victim.first < attempt.first:
        message += f" It came after {try_of(victim.of)}, during which {story.cut(victim)}."
    repair = repairs.OVERLAP if story.overlapped else repairs.for_error(attempt.error)
    return about(attempt.of, "poisoned-retry", message, statement=statement, repair=repair)
