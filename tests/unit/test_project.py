import re
from pathlib import Path

import pytest

from airflow_chaos.errors import InputError
from airflow_chaos.scenario.loading import load_project
from airflow_chaos.scenario.project import Project


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "my project"
    for folder in ("dags", "sql"):
        (root / folder).mkdir(parents=True)
    (root / "sql/schema.sql").touch()
    return root


@pytest.fixture
def load(root):
    def load(text):
        (root / "chaos.yaml").write_text(text)
        project = load_project(None, root / "dags")
        assert Project.model_validate_json(project.model_dump_json()) == project
        return project

    return load


def test_a_folder_with_dags_needs_no_file(root, load):
    assert load_project(None, root) == Project(root=root, dags=root / "dags")
    (root / "plugins").mkdir()
    (root / "requirements.txt").touch()
    project = load_project(None, root)
    assert (project.plugins, project.airflow.requirements) == (root / "plugins", root / "requirements.txt")
    assert load("") == project
    assert load("airflow: {requirements: }").airflow.requirements is None


def test_no_project(root):
    with pytest.raises(InputError, match="airflow-chaos init"):
        load_project(None, root / "sql")
    with pytest.raises(InputError, match=r"other\.yaml does not exist"):
        load_project(Path("other.yaml"), root)


def test_the_examples_in_the_manual_load(root, load):
    text = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    whole, databases, services = map(load, re.findall(r"```yaml\n(.*?)```", text, re.S))
    assert whole.env == {"BATCH_SIZE": "500", "DATABASE_URL": "${WAREHOUSE_URL}"}
    assert whole.warehouse.setup == {"warehouse": (root / "sql/schema.sql",)}
    assert databases.warehouse.databases == ("analytics", "orders")
    route = services.services["billing"].routes[1]
    assert (route.status, route.body, route.headers) == (201, '{"id": 7}', {"Content-Type": "application/json"})


def test_conn_ids_and_setup_mean_the_first_database(root, load):
    warehouse = load("warehouse: {databases: [a, b], setup: sql/schema.sql}").warehouse
    assert warehouse.conn_ids == {"warehouse": "a", "postgres_default": "a"}
    assert warehouse.setup == {"a": (root / "sql/schema.sql",)}
    assert load("warehouse: {databases: a, conn_ids: {x: b}}").warehouse.databases == ("a", "b")


def test_a_linked_python_keeps_its_environment(root, load):
    (root / "python").symlink_to(root / "sql/schema.sql")
    assert load("airflow: {python: python}").airflow.python == root / "python"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wharehouse: {}", "Did you mean 'warehouse'?"),
        ("executor: celery", "It belongs under 'airflow'"),
        ("root: /", "unknown key 'root'"),
        ("dags: dag", "does not exist. Did you mean 'dags'?"),
        ("dags: sql/schema.sql", "expected a folder"),
        ("airflow: 3.1", "expected keys and values"),
        ("airflow: {version: latest}", "a version such as"),
        ("airflow: {executor: Celery}", "Did you mean 'celery'?"),
        ("airflow: {config: {parallelism: 4}}", "section.key"),
        ("warehouse: {setup: [sql/shema.sql]}", "Did you mean 'schema.sql'?"),
        ("warehouse: {setup: {warehose: sql/schema.sql}}", "unknown database 'warehose'"),
        ("warehouse: {conn_ids: [{a: b}]}", "expected a list of names"),
        ("warehouse: {aliases: [postgres]}", "host:port"),
        ("allow_hosts: ['https://example.com']", "a host or host:port"),
        ("variables: sql/schema.sql", "could not be read as JSON"),
        ("env: {A: [1]}", "expected text"),
        ("connections: {a: {pasword: x}}", "Did you mean 'password'?"),
        ("connections: {a: somewhere}", "a URI"),
        ("connections: {warehouse: 'postgres://'}", "`warehouse.conn_ids` already has"),
        ("services: {scheduler: }", "already have a target"),
        ("services: {a: {buckets: [b]}}", "needs `kind: s3`"),
        ("services: {a: {routes: [{json: 1, body: a}]}}", "either `json` or `body`"),
        ("services: {a: {routes: [{stauts: 200}]}}", "Did you mean 'status'?"),
        ("tables: {a: {ignore: [x], compare: [x]}}", "also covers the column 'x'"),
        ("xcom_limit: big", "a size such as"),
    ],
)
def test_a_mistake(load, text, message):
    with pytest.raises(InputError, match=rf"chaos\.yaml:2: .*{re.escape(message)}"):
        load(f"proxy: auto\n{text}")


def test_an_output_in_an_images_home_is_one_in_the_project(tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "chaos.yaml").write_text("outputs: [/opt/airflow/data/out, /usr/local/airflow, /opt/airflow2/out]")
    assert load_project(None, tmp_path).outputs == ("data/out", ".", "/opt/airflow2/out")
