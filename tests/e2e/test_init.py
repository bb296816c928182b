import shutil

from support.command import REPO, chaos, write_files

from airflow_chaos.scenario.loading import load_project


def initialize(folder, files):
    done = chaos("init", cwd=write_files(folder, files))
    assert done.code == 0, done.text
    return load_project(None, folder), " ".join((folder / "chaos.yaml").read_text().replace("#", "").split())


def test_connections_are_told_apart(tmp_path):
    project, text = initialize(
        tmp_path,
        {
            "dags/settings.py": "DWH = 'dwh'",
            "dags/load.py": """
                '''For example, conn_id="in_a_docstring" or postgresql://docs.example.com/db.'''
                from settings import DWH
                default_args = {"conn_id": "reporting"}
                PostgresHook(postgres_conn_id=DWH)
                PostgresHook()
                BaseHook.get_connection("legacy")
                SQLExecuteQueryOperator(conn_id="snowflake_prod")
                MySqlHook("crm")
                HttpOperator(http_conn_id="billing"), HttpHook("POST", "billing")
                S3Hook(aws_conn_id="lake").load_string("", "key", bucket_name="exports")
                requests.post(f"https://hooks.example.com/{channel}")
                requests.request("GET", "https://files.example.com?day=1")
            """,
        },
    )
    assert set(project.warehouse.conn_ids) == {"dwh", "postgres_default", "reporting", "legacy"}
    assert {name: it.kind for name, it in project.services.items()} == {
        "billing": "http",
        "hooks_example_com": "http",
        "files_example_com": "http",
        "lake": "s3",
    }
    assert project.services["lake"].buckets == ("exports",)
    assert "no stand-in for crm (mysql), snowflake_prod (snowflake)" in text
    assert not project.allow_hosts
    assert not project.warehouse.aliases


def test_hard_coded_addresses_and_the_environment(tmp_path):
    project, text = initialize(
        tmp_path,
        {
            "dags/load.py": """
                HOST = "db.internal"
                create_engine(f"postgresql+psycopg2://etl:{password}@{HOST}:6543/shop")
                psycopg2.connect(host="postgres", user="etl", password=os.environ["ETL_SECRET"])
                psycopg2.connect(os.environ["TARGET"])
                BashOperator(bash_command="psql -h replica -p 5433 -U etl -f {{ var.value.script }}; echo $DB_HOST")
                Variable.get("region"), Variable.get("size", default=1), os.environ["TEAM"], os.getenv("OPTIONAL", "")
            """
        },
    )
    assert project.warehouse.aliases == ("db.internal:6543", "postgres:5432", "replica:5433")
    assert project.warehouse.databases == ("shop",)
    assert project.env == {
        "TARGET": "${WAREHOUSE_URL}",
        "ETL_SECRET": "${WAREHOUSE_PASSWORD}",
        "DB_HOST": "${WAREHOUSE_HOST}",
    }
    assert "`variables` to: region, script." in text
    assert "`env` to: TEAM." in text


def test_the_schema_comes_before_its_rows_and_tasks_keep_their_own_sql(tmp_path):
    table = "CREATE TABLE t (n int)"
    project, text = initialize(
        tmp_path,
        {
            "airflow/dags/load.py": "from airflow import DAG\nimport pandas\nDAG('d')\nRun('create_stage.sql')",
            "airflow/dags/create_stage.sql": table,
            "airflow/plugins/operators.py": "# See fixtures.sql",
            "airflow/requirements.txt": "apache-airflow[postgres]==2.7.3",
            "db/fixtures.sql": "INSERT INTO t VALUES (1)",
            "db/migrations/V10__more.sql": "ALTER TABLE t ADD m int",
            "db/migrations/V2__first.sql": table,
            "db/migrations/V2__first.down.sql": "DROP TABLE t",
            "db/migrations/V11__last.sql": "CREATE TABLE ops.etl_log (n int); CREATE TABLE catalog (n int)",
            "airflow/dags/export.py": "BashOperator(bash_command='date >> /data/days.txt')",
            "db/report.sql": "SELECT 1",
        },
    )
    files = [file.name for file in project.warehouse.setup["warehouse"]]
    assert files == ["V2__first.sql", "V10__more.sql", "V11__last.sql", "fixtures.sql"]
    assert (project.dags, project.plugins) == (tmp_path / "airflow/dags", tmp_path / "airflow/plugins")
    assert (project.airflow.version, project.airflow.requirements) == ("2.11", tmp_path / "airflow/requirements.txt")
    assert "Airflow 2.7.3 is not supported" in text
    assert "Tasks import pandas." in text
    assert "add a row to ops.etl_log on every try" in text
    assert "Tasks write files." in text


def test_astro_settings_are_taken_without_their_secrets(tmp_path):
    project, text = initialize(shutil.copytree(REPO / "tests/corpus/astro", tmp_path / "astro"), {})
    assert project.warehouse.conn_ids == {"shop": "shop", "marts": "marts"}
    assert [file.name for file in project.warehouse.setup["marts"]] == ["marts_schema.sql"]
    assert (project.airflow.version, project.variables, project.pools) == ("3.4", {"parts": "2"}, {"loads": 8})
    assert "not-for-copying" not in text


def test_it_never_overwrites(tmp_path):
    write_files(tmp_path, {"dags/broken.py": "def (", "chaos.yaml": "# mine"})
    assert chaos("init", cwd=tmp_path).code == 2
    done = chaos("init", "--github", cwd=tmp_path)
    assert (done.code, "variable AIRFLOW_CHAOS_SOURCE" in done.text) == (0, True)
    assert (tmp_path / ".github/workflows/airflow-chaos.yml").exists()
    assert (tmp_path / "chaos.yaml").read_text() == "# mine"


def test_a_folder_with_no_dags_is_refused(tmp_path):
    done = chaos("init", cwd=tmp_path)
    assert (done.code, list(tmp_path.iterdir())) == (2, [])
    assert "no dags folder" in done.text
