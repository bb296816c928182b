"""The pytest plugin. pytest loads it in every project, so it imports the harness only once there is a scenario."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from airflow_chaos.errors import ChaosError
from airflow_chaos.runner.out_path import new_folder_name
from airflow_chaos.scenario.files import find_config, may_be_scenario

if TYPE_CHECKING:
    from airflow_chaos.testing.chaos import Chaos
    from airflow_chaos.testing.suite import Suite

_NAME = "airflow-chaos"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup(_NAME).addoption
    add("--chaos-config", metavar="FILE", type=Path, help="Default: the nearest chaos.yaml.")
    add("--chaos-out", metavar="DIR", type=Path, help="Default: a new folder under reports/.")
    add("--chaos-airflow", metavar="VERSION", help="Default: the one in chaos.yaml.")
    add(
        "--chaos-jobs",
        metavar="N",
        type=int,
        choices=range(1, 129),
        help="Scenarios at once. Default: 4 per core, up to 16.",
    )
    add("--chaos-real-time", action="store_true", help="Sit through every wait instead of skipping it.")
    add("--chaos-shard", metavar="I/N", help="Run the Ith of N equal parts of the tests that use airflow-chaos.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "chaos: a scenario file, or a test that uses the `chaos` fixture")
    config.pluginmanager.register(Plugin(config), _NAME)


@pytest.fixture
def chaos(request: pytest.FixtureRequest) -> "Chaos":
    """Runs scenarios that are built in Python, on the stack that the scenario files use."""
    plugin = request.config.pluginmanager.get_plugin(_NAME)
    assert isinstance(plugin, Plugin)
    return plugin.suite.chaos_for(request.node)


class Plugin:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._is_worker = hasattr(config, "workerinput")  # of pytest-xdist
        self._folder_name: str = getattr(config, "workerinput", {}).get(_NAME) or new_folder_name()
        self._suite: Suite | None = None
        self._left_to_other_shards = False
        self._worker_folders: list[Path] = []
        self._out: Path | None = None

    @property
    def suite(self) -> "Suite":
        from airflow_chaos.testing.suite import Suite

        try:
            self._suite = self._suite or Suite(self._config, self._chaos_yaml(), self._folder_name)
        except ChaosError as error:
            raise pytest.UsageError(str(error)) from None
        return self._suite

    def _named_paths(self) -> list[Path]:
        here = self._config.invocation_params.dir
        return [(here / argument.partition("::")[0]).resolve() for argument in self._config.args]

    def _chaos_yaml(self) -> Path | None:
        """The nearest to the first path on the command line, or else to the working folder."""
        here = self._config.invocation_params.dir
        if self._config.option.chaos_config:
            return Path(here, self._config.option.chaos_config).resolve()
        return next(filter(None, map(find_config, (*self._named_paths()[:1], here))), None)

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        """Only from the project's scenarios/, or a file that is named: other YAML files are none of our business."""
        if not may_be_scenario(file_path) or (chaos_yaml := self._chaos_yaml()) is None:
            return None
        home = (chaos_yaml.parent / "scenarios").resolve()
        if not any(folder.resolve() == home for folder in file_path.parents) and not (
            file_path.resolve() in self._named_paths() and b"dag" in file_path.read_bytes()
        ):
            return None
        from airflow_chaos.testing.suite import ScenarioFile

        return ScenarioFile.from_parent(parent, path=file_path, suite=self.suite)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).get("chaos")
        if definitions and definitions[-1].func.__module__ == __name__:  # not a project's own fixture of that name
            item.add_marker("chaos")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._config.option.chaos_shard:
            ours = sorted((item for item in items if item.get_closest_marker("chaos")), key=lambda item: item.nodeid)
            others = set(ours) - set(self.suite.options.share_of(ours))
            self._config.hook.pytest_deselected(items=list(others))
            items[:] = [item for item in items if item not in others]
            self._left_to_other_shards = bool(others)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._suite and not self._is_worker:
            self._suite.coming = session.items

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> None:
        if self._suite and self._is_worker and nextitem:  # pytest-xdist tells a worker of no later test
            self._suite.coming = [nextitem]

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_NAME] = self._folder_name

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if folder := getattr(node, "workeroutput", {}).get(_NAME):
            self._worker_folders.append(Path(folder))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._left_to_other_shards and not session.testsfailed and not self._config.option.collectonly:
            self.suite.background()  # `report` expects results from every shard, an empty one too
        if self._suite and self._suite.started:
            self._suite.started.close()
            self._out = self._suite.started.out.path
            getattr(self._config, "workeroutput", {})[_NAME] = str(self._out)
        elif self._worker_folders:
            from airflow_chaos.report.files import read_results, write_reports
            from airflow_chaos.report.merging import merge_workers

            self._out = self._worker_folders[0].parent
            parts = [(folder, read_results(folder)) for folder in sorted(self._worker_folders)]
            write_reports(merge_workers(parts, self._out), self._out)
        if self._out and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK  # an empty shard

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._out:
            from airflow_chaos.report.files import read_results

            for notice in read_results(self._out).notices:
                terminalreporter.write_line(f"airflow-chaos: {notice}", yellow=True)
            terminalreporter.write_line(f"airflow-chaos report: {self._out / 'report.html'}")
