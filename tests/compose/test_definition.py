"""What chaos.yaml makes of docker-compose.yaml."""

import pytest
from support.loads import write_project

from airflow_chaos.scenario.loading import load_project
from airflow_chaos.stack.compose.definition import AIRFLOW_SERVICES, read_definition

pytestmark = pytest.mark.docker


def definition_for(folder, config):
    override = {"override.yaml": "services: {cache: {image: redis}}"}
    write_project(folder, {}, f"deployment: compose\n{config}", override)
    return read_definition(load_project(None, folder))


@pytest.mark.parametrize(
    ("config", "image"),
    [
        ("", "apache/airflow:3.4.1"),
        ("airflow: {version: 3.0}", "apache/airflow:3.0.6"),
        ("compose: {image: 'mine:1'}", "mine:1"),
    ],
)
def test_airflows_image(tmp_path, monkeypatch, config, image):
    monkeypatch.delenv("AIRFLOW_IMAGE_NAME")
    services = definition_for(tmp_path, config).services
    assert {services[name]["image"] for name in AIRFLOW_SERVICES} == {image}


@pytest.mark.parametrize(("hosts", "route"), [("[]", False), ("['cache:6379']", False), ("[cache, db.example]", True)])
def test_only_an_allowed_host_outside_the_project_opens_a_route(tmp_path, hosts, route):
    assert definition_for(tmp_path, f"compose: {{override: override.yaml}}\nallow_hosts: {hosts}").route_out is route


def test_the_connections_and_mounts_for_use_by_hand_are_left_out(tmp_path):
    scheduler = definition_for(tmp_path, "").services["scheduler"]
    assert (scheduler["environment"], scheduler["volumes"]) == ({}, [])
