"""What is refused before any Airflow starts, and what the next run clears away."""

import os

import pytest
from compose.engine import docker, remains
from support.command import chaos
from support.loads import write_project

from airflow_chaos.errors import StackError
from airflow_chaos.stack.compose.engine import check_is_local
from airflow_chaos.stack.compose.leftovers import FOLDER_LABEL, USER_LABEL

pytestmark = pytest.mark.docker


def run(folder, *arguments, override=None, env=None):
    config = "deployment: compose\n" + ("compose: {override: override.yaml}" if override else "")
    project = write_project(folder, {"clean": {"dag": "simple"}}, config, {"override.yaml": override or ""})
    finished = chaos("run", *arguments, cwd=project, out=folder / "out", env=env)
    assert "Traceback" not in finished.text
    return finished.code, " ".join(finished.text.split())


def test_a_version_that_the_image_does_not_hold(tmp_path, images):
    tagged = "airflow-chaos-test/own-airflow:1"
    docker("tag", images["AIRFLOW_IMAGE_NAME"], tagged)
    try:
        code, text = run(tmp_path, "--airflow", "3.1", env={"AIRFLOW_IMAGE_NAME": tagged})
    finally:
        docker("rmi", tagged)
    assert (code, f"Airflow 3.1 was asked for, but {tagged} holds 3.4.1" in text) == (2, True), text


def test_an_image_without_airflow(tmp_path, images):
    code, text = run(tmp_path, env={"AIRFLOW_IMAGE_NAME": images["REDIS_IMAGE_NAME"]})
    assert (code, "It must have Airflow installed" in text) == (3, True), text


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("services: {scheduler: {enviroment: {}}}", "enviroment"),
        ("services: {scheduler: {build: .}}", "Build that image first"),
        ("services: {scheduler: {image: '${REDIS_IMAGE_NAME}'}}", "different images"),
    ],
)
def test_a_mistake_in_the_override_file(tmp_path, override, said):
    code, text = run(tmp_path, override=override)
    assert (code, said in text) == (2, True), text


def test_an_engine_that_is_not_running(tmp_path):
    code, text = run(tmp_path, env={"DOCKER_HOST": f"unix://{tmp_path}/none.sock"})
    assert (code, "Check that `docker info` works" in text) == (3, True), text


@pytest.mark.parametrize(
    "difference",
    [{"OperatingSystem": "Docker Desktop"}, {"KernelVersion": "another"}, {"SecurityOptions": ["name=rootless"]}],
)
def test_an_engine_that_is_not_this_machines_own(difference):
    local = {"OperatingSystem": "Debian", "KernelVersion": os.uname().release, "SecurityOptions": None}
    check_is_local(local)
    with pytest.raises(StackError, match="deployment: native"):
        check_is_local(local | difference)


def test_the_next_run_removes_what_a_killed_one_left(tmp_path, images):
    labels = [f"--label={FOLDER_LABEL}={tmp_path / 'gone'}", f"--label={USER_LABEL}={os.geteuid()}"]
    docker("run", "--detach", "--network=none", *labels, images["TOXIPROXY_IMAGE_NAME"])
    docker("volume", "create", *labels)
    _, text = run(tmp_path, override="services: {scheduler: {build: .}}")
    assert "left behind" in text
    assert remains() == []
