"""Every example in the README and the docs is valid, and every link leads somewhere."""

import importlib
import re
import shlex
import subprocess
import sys

import pytest
import typer
from ruamel.yaml import YAML
from support.command import REPO

from airflow_chaos import cli
from airflow_chaos.cli.app import app
from airflow_chaos.errors import InputError
from airflow_chaos.scenario.loading import load_project, load_scenarios
from airflow_chaos.scenario.model import Scenario
from airflow_chaos.scenario.project import Project

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]


def examples(*languages):
    return [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in PAGES
        for number, (language, text) in enumerate(re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text()))
        if language in languages
    ]


def check_commands(lines):
    for name in cli._COMMANDS:
        importlib.import_module(f"airflow_chaos.cli.{name}")
    commands = typer.main.get_command(app)
    targets = re.findall(r"(?m)^([a-z-]+):", (REPO / "Makefile").read_text())
    for line in lines:
        for words in (shlex.split(part, comments=True) for part in re.split(r"&&|\|| > ", line.removeprefix("$ "))):
            if words[:1] == ["make"]:
                assert words[1] in targets
            elif words[:1] == ["airflow-chaos"]:
                command = commands if words[1].startswith("-") else commands.commands[words[1]]
                known = {name for parameter in command.params for name in parameter.opts}
                assert {word.partition("=")[0] for word in words if word.startswith("-")} <= known, line


def load_with_named_files(folder):
    """An example names files that a real project would have."""
    for _ in range(10):
        try:
            return load_project(folder / "chaos.yaml", folder)
        except InputError as error:
            missing = re.search(rf"{re.escape(str(folder))}/((?!chaos\.yaml)[\w./-]*\w)", str(error))
            if not missing or (folder / missing[1]).exists():
                raise
            path = folder / missing[1]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("{}") if path.suffix or "bin" in path.parts else path.mkdir()
    raise AssertionError("too many missing files")


@pytest.mark.parametrize("text", examples("yaml"))
def test_yaml_is_a_scenario_a_configuration_or_a_ci_job(text, tmp_path):
    document = YAML(typ="safe").load(text)
    if isinstance(document, list):
        text, document = f"faults:\n{text}", {"faults": document}
    if document.keys() <= Scenario.model_fields.keys():
        (tmp_path / "example.yaml").write_text(text if "dag" in document else f"dag: example\n{text}")
        assert load_scenarios([tmp_path / "example.yaml"], load_project(REPO / "chaos.yaml", REPO))
    elif document.keys() & Project.model_fields.keys() - {"variables"}:
        (tmp_path / "dags").mkdir()
        (tmp_path / "chaos.yaml").write_text(text)
        assert load_with_named_files(tmp_path)
    else:
        scripts = [job["script"] for job in document.values() if isinstance(job, dict) and "script" in job]
        assert scripts or "services" in document
        check_commands(line for script in scripts for line in script)


@pytest.mark.parametrize("text", examples("sh", "console"))
def test_commands_and_their_options_exist(text):
    check_commands(line for line in text.replace("\\\n", "").splitlines() if re.search(r"airflow-chaos |make ", line))


@pytest.mark.parametrize("text", examples("python"))
def test_python_runs_as_far_as_it_can_with_no_stack(text):
    # In a process of its own, since an example may register a check. tests/e2e runs the API that these call.
    definitions = re.split(r"(?m)^with ", text)[0]
    compile(text, "example", "exec")
    done = subprocess.run([sys.executable, "-c", definitions], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
