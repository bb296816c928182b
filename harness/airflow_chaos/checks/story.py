"""Finds the try to blame for wrong output, and tells what happened to it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from airflow_chaos.checks.digest import Attempt, Digest
from airflow_chaos.checks.touch import Touches
from airflow_chaos.history import Committed, Try
from airflow_chaos.wording import sentence, try_of

_HARMLESS = frozenset({"latency", "throttle", "clear"})  # a task need not notice these


@dataclass(frozen=True)
class Suspect:
    attempt: Attempt
    again: Attempt | None  # a later try, or the other run's, that did the same
    touched: bool

    @property
    def of(self) -> Try:
        return self.attempt.of

    @property
    def disturbed(self) -> bool:
        return self.touched or self.again is not None


class Story:
    def __init__(self, digest: Digest) -> None:
        self.digest = digest
        self.touches = Touches(digest)
        self.overlapped = any(run.role == "overlap" for run in digest.runs.values())

    def suspect(self, writers: Iterable[Try]) -> Suspect | None:
        """Of the tries that wrote something, the one that wrote it twice, else one that a fault touched."""
        by_instance: dict[str, list[Attempt]] = defaultdict(list)
        for of in dict.fromkeys(writers):
            if self.digest.runs[of.run].role != "earlier":
                by_instance[self.digest.clean_label(of)].append(self.digest.attempt(of) or Attempt(of, 0, 0))
        suspects = []
        for attempts in by_instance.values():
            attempts.sort(key=lambda attempt: (self.digest.runs[attempt.of.run].role == "overlap", attempt.of.number))
            again = attempts[1] if len(attempts) > 1 else None
            suspects.append(Suspect(attempts[0], again, any(map(self.touches.on, attempts))))
        return max(suspects, key=lambda suspect: (suspect.again is not None, suspect.touched), default=None)

    @cached_property
    def committer(self) -> Suspect | None:
        """The likeliest author of a write whose statement does not name its table."""
        return self.suspect(attempt.of for attempt in self.digest.attempts if attempt.commits)

    @cached_property
    def victim(self) -> Attempt | None:
        """The try most likely to have lost work: one that hid its fault, else the first that a fault touched."""
        touched = [attempt for attempt in self.digest.attempts if self.touches.on(attempt)]
        return max(touched, key=lambda attempt: (self.swallowed(attempt), attempt.failed), default=None)

    def swallowed(self, attempt: Attempt) -> bool:
        return "success" in attempt.states and any(
            fault.kind not in _HARMLESS and (fault.target in attempt.contacts or landing.on == attempt.of)
            for fault, landing in self.touches.on(attempt)
        )

    def opening(self) -> str:
        """Leads into a sentence about the final output."""
        if self.digest.state_of_run(self.digest.settled) == "success":
            return "The run was green, but"
        if self.digest.state_of_run(self.digest.end) == "success":
            return "The run failed and went green once it was cleared, but"
        return "The run failed, and in the end"

    def cut(self, attempt: Attempt, about: Committed | None = None) -> str:
        """What befell the try, as a clause that may follow one `about` a commit."""
        for fault, landing in self.touches.on(attempt):
            if fault.kind == "clear":
                break
            if fault.target in ("task", "worker") and fault.kind != "pause":
                return f"its {'process' if fault.target == 'task' else 'worker'} was killed"
            if landing.on == attempt.of and landing.point in ("after_commit", "after_request"):
                other = about and landing.statement and not any(it[:60] in landing.statement for it in about.statements)
                return "the reply to another commit was lost" if other else "the reply was lost"
            return f"a fault struck ({fault.describe()})"
        if attempt.failed:
            return "it failed"
        cleared = any(step.cleared for step in self.digest.instance(attempt.of).steps)
        return "the task was cleared" if cleared else "the task was started anew"

    def tell(self, suspect: Suspect, deed: str, commit: Committed | None = None) -> str:
        """Such as "Try 1 of `load` committed `INSERT ...`, the reply was lost, and try 2 did it again."."""
        first, again = suspect.attempt, suspect.again
        cut = self.cut(first, commit)
        if again and again.of.run != first.of.run:
            return sentence(f"{try_of(first.of)} {deed}, and so did `{again.of.label}` in the other run")
        if again:
            return sentence(f"{try_of(first.of)} {deed}, {cut}, and try {again.of.number} did it again")
        if self.touches.on(first):
            return sentence(f"{try_of(first.of)} {deed}, and {cut}")
        told = sentence(f"{try_of(first.of)} {deed}, and no fault touched it")
        if self.victim and self.victim.first < first.first:
            told += f" Its input came after {try_of(self.victim.of)}, during which {self.cut(self.victim)}."
        return told

    def tell_loss(self, attempt: Attempt) -> str:
        ending = "yet the try reported success" if self.swallowed(attempt) else "and no later try made up for it"
        return f"During {try_of(attempt.of)} {self.cut(attempt)}, {ending}."
