"""Makes each reference once, and keeps it for as long as the stack and the project stay the same."""

import asyncio
import hashlib
import secrets
from collections.abc import Callable
from datetime import UTC, datetime

from airflow_chaos.checks.clean import summarize_clean
from airflow_chaos.outputs.files import FileBaseline
from airflow_chaos.runner.bench import Bench, Outcome
from airflow_chaos.runner.concurrency import all_of
from airflow_chaos.runner.output import Output, learn_output, save_output
from airflow_chaos.runner.reference import Reference
from airflow_chaos.runner.trial import Trial
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.warehouse.baseline import Baseline


class CleanRuns:
    def __init__(self, bench: Bench, keep_logs: Callable[[Scenario, Outcome], str]) -> None:
        self._bench, self._keep_logs = bench, keep_logs
        self._making: dict[str, asyncio.Task[Reference]] = {}

    async def reference(self, scenario: Scenario) -> Reference:
        interval = self._bench.inspection.interval(scenario.dag, scenario.logical_date)
        clean = Scenario(
            name=f"clean run of {scenario.dag}",
            dag=scenario.dag,
            logical_date=scenario.logical_date,
            conf=scenario.conf,
            earlier_dates=scenario.earlier_dates,
        )
        # With today's date, because a DAG may select by it.
        inputs = (scenario.dag, interval, scenario.conf, scenario.earlier_dates, datetime.now(UTC).date())
        key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
        if key not in self._making:
            self._making[key] = asyncio.create_task(self._load_or_make(clean, key))
        return await asyncio.shield(self._making[key])

    async def close(self) -> None:
        for task in self._making.values():
            task.cancel()
        await asyncio.gather(*self._making.values(), return_exceptions=True)

    async def _load_or_make(self, clean: Scenario, key: str) -> Reference:
        saved = self._bench.stack.kept / f"reference-{key}.json"
        if saved.exists():
            reference = Reference.model_validate_json(saved.read_bytes())
            if reference.serial_reason:
                self._bench.serial_reasons.setdefault(clean.dag, reference.serial_reason)
            return reference
        reference = await self._make(clean)
        if reference.clean.state == "success" and not reference.clean.doubts:
            saved.write_text(reference.model_dump_json(), encoding="utf-8")
        return reference

    async def _make(self, clean: Scenario) -> Reference:
        outputs: list[Output] = []
        learned: list[tuple[Baseline, FileBaseline | None]] = []

        async def conclude(trial: Trial) -> None:
            outputs.append(await save_output(trial, self._bench.stack.kept / f"output-{secrets.token_hex(6)}"))
            if len(outputs) == 2:
                learned.append(await learn_output(trial, *outputs))

        twins = [clean.model_copy(update={"name": f"{clean.name} ({number})"}) for number in (1, 2)]
        outcomes = await all_of(self._bench.run(twin, conclude) for twin in twins)
        serial_reason = self._bench.serial_reasons.get(clean.dag)
        if serial_reason and not all(outcome.serial for outcome in outcomes):
            return await self._make(clean)  # one of them slipped through while the other showed the sharing
        tables, files = learned[0] if learned else (None, None)
        summaries = [summarize_clean(outcome.history) for outcome in outcomes]
        worse = max((0, 1), key=lambda index: (bool(summaries[index].doubts), summaries[index].state != "success"))
        summary = summaries[worse]
        doubts = [*summary.doubts, *(tables.doubts if tables else ()), *(files.doubts if files else ())]
        if not doubts and summaries[0].tasks != summaries[1].tasks:
            differing = sorted({task for task, _ in summaries[0].tasks.items() ^ summaries[1].tasks.items()})
            doubts.append(
                f"Two clean runs of `{clean.dag}` left {', '.join(differing[:5])} in different states, so a faulted "
                "run has nothing to be compared with. Make the DAG take the same course each time."
            )
        if summary.doubts or summary.state != "success":
            folder = self._keep_logs(clean, outcomes[worse])
            doubts += [f"The clean run's history and logs are in {folder}."] if doubts else []
        return Reference(
            clean=summary.model_copy(update={"doubts": tuple(doubts)}),
            events=tuple(outcomes[worse].history),
            twin_events=tuple(outcomes[1 - worse].history),
            tables=tables,
            files=files,
            longest_silence=max(outcome.longest_silence for outcome in outcomes),
            serial_reason=serial_reason,
        )
