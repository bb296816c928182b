"""Scenario files as pytest items, and the one stack that a pytest process shares among its tests."""

import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from airflow_chaos.cli.shared import make_options
from airflow_chaos.errors import ChaosError
from airflow_chaos.results import ScenarioResult
from airflow_chaos.runner.options import Options
from airflow_chaos.scenario.loading import LoadedScenario, load_scenarios
from airflow_chaos.scenario.project import Project
from airflow_chaos.selection import project_of

if TYPE_CHECKING:
    from airflow_chaos.testing.background import Background
    from airflow_chaos.testing.chaos import Chaos


@contextmanager
def plain_failure() -> Iterator[None]:
    try:
        yield
    except ChaosError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


class Suite:
    def __init__(self, config: pytest.Config, chaos_yaml: Path | None, folder_name: str) -> None:
        option = config.option
        self._config, self._chaos_yaml, self._folder_name = config, chaos_yaml, folder_name
        self.options: Options = make_options(
            option.chaos_config,
            airflow=option.chaos_airflow,
            jobs=option.chaos_jobs,
            real_time=option.chaos_real_time,
            shard=option.chaos_shard,
        )
        self.coming: Sequence[pytest.Item] = ()
        self.started: Background | None = None
        self._failed_to_start: ChaosError | None = None

    @cached_property
    def project(self) -> Project:
        return project_of(replace(self.options, config=self._chaos_yaml))

    def background(self) -> "Background":
        from airflow_chaos.testing.background import Background

        if self._failed_to_start:  # or each test would wait for the same download to fail
            raise self._failed_to_start
        if self.started is None:
            chosen = self._config.option.chaos_out or self.project.root / "reports" / self._folder_name
            worker = getattr(self._config, "workerinput", {}).get("workerid", "")
            out = self._config.invocation_params.dir / chosen / worker
            try:
                self.started = Background(self.project, replace(self.options, out=out), "pytest")
            except ChaosError as error:
                self._failed_to_start = error
                raise
        return self.started

    def chaos_for(self, test: pytest.Item) -> "Chaos":
        from airflow_chaos.testing.chaos import Chaos

        with plain_failure():
            return Chaos(self.background(), test.nodeid, shlex.join(["pytest", test.nodeid]))

    def start(self, first: "ScenarioItem") -> None:
        """With it start all that this process is sure to run."""
        from airflow_chaos.testing.background import Job

        coming = [
            item for item in self.coming if isinstance(item, ScenarioItem) and not item.get_closest_marker("skip")
        ]
        waiting = [item for item in dict.fromkeys([first, *coming]) if item.future is None]
        self.coming = ()
        if waiting:
            jobs = [Job(item.loaded, self.options.replay(item.path)) for item in waiting]
            for item, future in zip(waiting, self.background().start(jobs), strict=True):
                item.future = future


class ScenarioFile(pytest.File):
    def __init__(self, *, suite: Suite, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.suite = suite

    def collect(self) -> Iterator["ScenarioItem"]:
        try:
            (loaded,) = load_scenarios([self.path], self.suite.project)
        except ChaosError as error:
            raise self.CollectError(str(error)) from None
        yield ScenarioItem.from_parent(self, name=loaded.scenario.name, loaded=loaded, suite=self.suite)


class ScenarioItem(pytest.Item):
    def __init__(self, *, loaded: LoadedScenario, suite: Suite, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.loaded, self._suite = loaded, suite
        self.future: Future[ScenarioResult] | None = None
        self.extra_keyword_matches.update((loaded.scenario.dag, *loaded.scenario.tags))
        self.add_marker("chaos")

    def runtest(self) -> None:
        from airflow_chaos.testing.chaos import explain

        with plain_failure():
            self._suite.start(self)
            assert self.future
            result = self.future.result()
        self.future = None  # so that a plugin which reruns a test gets a new run
        self.user_properties.append(("verdict", result.verdict))
        if result.verdict in ("fail", "inconclusive"):
            pytest.fail(explain(result), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
