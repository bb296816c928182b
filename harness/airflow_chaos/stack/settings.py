"""The configuration and environment that Airflow runs with."""

import base64
import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from airflow_chaos.rest.api import USER
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.ports import HOST

METADATA_ROLE = "postgres"
INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "USER", "LOGNAME", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
_STACK_FOLDER = re.compile(r"^/\S*/airflow-chaos-\w+/private")  # gone by the time a report is read
_CREDENTIALS = ("secret", "fernet", "_conn", "broker_url", "result_backend")


@dataclass(frozen=True)
class Layout:
    """Where the stack keeps Airflow's files."""

    private: Path
    dags: Path = Path("dags")  # within the home
    plugins: Path = Path("plugins")

    @property
    def home(self) -> Path:
        return self.private / "home"

    @property
    def task_logs(self) -> Path:
        return self.private / "task-logs"

    @property
    def channel(self) -> Path:
        return self.private / "channel.sock"

    @property
    def served(self) -> Path:
        return self.private / "served.json"


@dataclass(frozen=True)
class Addresses:
    """The ports that Airflow's parts listen on, and those by which they reach each other."""

    api: int
    metadata: int
    execution_api: int
    metadata_client: int
    broker: int
    broker_client: int


def tuning(version: tuple[int, ...], slots: int, celery: bool) -> dict[str, str]:
    """For speed. None of it changes what Airflow decides, and chaos.yaml can override it."""
    processor = "dag_processor" if version >= (3,) else "scheduler"
    settings = {
        "core.parallelism": str(slots),
        "core.hostname_callable": "socket.gethostname",  # the default asks DNS, for every task
        "core.min_serialized_dag_update_interval": "0",
        "core.min_serialized_dag_fetch_interval": "0",
        "scheduler.max_dagruns_per_loop_to_schedule": "200",
        "scheduler.max_tis_per_query": "0",
        f"{processor}.min_file_process_interval": "86400",  # the harness restarts the processor after an edit
        f"{processor}.stale_dag_threshold": "864000",
        "database.check_migrations": "False",
        "logging.colored_console_log": "False",
    }
    if celery:
        settings |= {"celery.worker_concurrency": str(slots), "celery.sync_parallelism": "1"}
    if version >= (3,):
        return settings | {"api.workers": "1"}
    return settings | {
        "webserver.workers": "1",
        "webserver.worker_refresh_interval": "0",
        "fab.update_fab_perms": "False",
        "scheduler.zombie_detection_interval": "0.5",  # it is how Airflow 2 learns of a killed task
        "scheduler.dag_stale_not_seen_duration": "864000",
    }


def essentials(
    project: Project, version: tuple[int, ...], layout: Layout, addresses: Addresses, password: str
) -> dict[str, str]:
    """What the stack cannot work, or be safe, without."""

    def derived(purpose: str) -> bytes:
        return hashlib.sha512(f"{purpose}:{password}".encode()).digest()

    database = f"{METADATA_ROLE}:{password}@{HOST}:{addresses.metadata_client}/postgres"
    settings = {
        "core.executor": "CeleryExecutor" if project.airflow.executor == "celery" else "LocalExecutor",
        "core.dags_folder": str(layout.home / layout.dags),
        "core.plugins_folder": str(layout.home / layout.plugins),
        "core.load_examples": "False",
        "core.dags_are_paused_at_creation": "False",
        "core.fernet_key": base64.urlsafe_b64encode(derived("fernet")[:32]).decode(),
        "database.sql_alchemy_conn": f"postgresql+psycopg2://{database}",
        "logging.base_log_folder": str(layout.task_logs),
        "logging.dag_processor_child_process_log_directory": str(layout.private / "parse-logs"),
        "logging.remote_logging": "False",
        "scheduler.use_job_schedule": "False",
        "secrets.backend": "",
    }
    if project.airflow.executor == "celery":
        settings |= {
            "celery.broker_url": f"redis://:{password}@{HOST}:{addresses.broker_client}/0",
            "celery.result_backend": f"db+postgresql+psycopg2://{database}",
        }
    if version >= (3,):
        return settings | {
            "api.host": HOST,
            "api.port": str(addresses.api),
            "api.base_url": f"http://{HOST}:{addresses.api}",
            "api.secret_key": derived("api").hex(),
            "api_auth.jwt_secret": derived("jwt").hex(),
            "core.execution_api_server_url": f"http://{HOST}:{addresses.execution_api}/execution/",
            "core.auth_manager": "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager",
            "core.simple_auth_manager_users": f"{USER}:admin",
            "core.simple_auth_manager_passwords_file": str(layout.private / "passwords.json"),
            "workers.secrets_backend": "",
        }
    return settings | {
        "api.auth_backends": "airflow.api.auth.backend.basic_auth,airflow.api.auth.backend.session",
        "webserver.web_server_host": HOST,
        "webserver.web_server_port": str(addresses.api),
        "webserver.secret_key": derived("api").hex(),
        "webserver.config_file": str(layout.private / "webserver_config.py"),
        "logging.dag_processor_manager_log_location": str(layout.private / "logs/dag-processor-manager.log"),
        "scheduler.standalone_dag_processor": "True",
        "scheduler.child_process_log_directory": str(layout.private / "parse-logs"),
    }


def shown(settings: dict[str, str]) -> dict[str, str]:
    return {
        key: "***" if value and any(word in key for word in _CREDENTIALS) else _STACK_FOLDER.sub("<stack>", value)
        for key, value in sorted(settings.items())
    }


def base_environment(python: Path, layout: Layout, settings: dict[str, str], postgres: Path) -> dict[str, str]:
    """Built from nothing, so that no credential of the user's reaches a task."""
    private = layout.private
    return {
        **{name: os.environ[name] for name in INHERITED if name in os.environ},
        "PATH": os.pathsep.join(map(str, (private / "shims", python.parent, postgres, os.environ.get("PATH", "")))),
        "HOME": str(private / "user-home"),
        "TMPDIR": str(private / "tmp"),
        "PYTHONPATH": os.pathsep.join(map(str, (private / "agent", layout.home))),
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",
        "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",  # macOS
        "AIRFLOW_HOME": str(layout.home),
        "AIRFLOW_CONFIG": str(private / "airflow.cfg"),
        "AIRFLOW_CHAOS_CHANNEL": str(layout.channel),
        "AIRFLOW_CHAOS_SERVED": str(layout.served),
        "AIRFLOW_CHAOS_VARIABLES": str(private / "variables.json"),
        **{"AIRFLOW__{}__{}".format(*key.upper().rsplit(".", 1)): value for key, value in settings.items()},
    }


def write_support_files(project: Project, layout: Layout, password: str) -> None:
    for folder in ("user-home", "tmp"):
        (layout.private / folder).mkdir(exist_ok=True)
    (layout.private / "airflow.cfg").touch()  # or each of Airflow's parts would write its own
    (layout.private / "passwords.json").write_text(json.dumps({USER: password}))
    (layout.private / "variables.json").write_text(json.dumps(project.variables))
