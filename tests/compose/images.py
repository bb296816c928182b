"""The images to test with: the official ones where they can be pulled, and otherwise stand-ins.

A stand-in holds the real program, and keeps the official image's entry point, user, paths and variables.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

from compose.image_archive import PATH, image
from uv import find_uv_bin

from airflow_chaos.scenario.project import AirflowSettings, Project
from airflow_chaos.stack.environment import airflow_python
from airflow_chaos.stack.programs import find_postgres, find_redis, find_toxiproxy

ENTRY_POINTS = Path(__file__).parent / "stand_ins"


def _airflow(name, version):
    settings = AirflowSettings(version=version, executor="celery")
    environment = airflow_python(Project(root=ENTRY_POINTS, dags=ENTRY_POINTS, airflow=settings), print).parents[1]
    python, local = f"python{sysconfig.get_python_version()}", "/home/airflow/.local"
    variables = "AIRFLOW_HOME=/opt/airflow AIRFLOW_USER_HOME_DIR=/home/airflow AIRFLOW_UID=50000 DUMB_INIT_SETSID=1"
    with (
        tempfile.TemporaryDirectory() as scratch,
        image(
            name,
            ENTRYPOINT=["/usr/bin/dumb-init", "--", "/entrypoint"],
            USER="50000",
            WORKDIR="/opt/airflow",
            ENV=f"{variables} LANG=C.UTF-8 PATH=/root/bin:{local}/bin:{PATH}",
        ) as files,
    ):
        subprocess.run(
            [find_uv_bin(), "-q", "pip", "install", "--target", scratch, "dumb-init==1.2.5.post1"], check=True
        )
        files.system("airflow", 50000, 0, "/home/airflow")
        files.copy(f"{scratch}/bin/dumb-init", "/usr/bin/dumb-init")
        files.copy(find_postgres(print) / "psql", "/usr/bin/psql")
        files.text("/entrypoint", (ENTRY_POINTS / "airflow.sh").read_text())
        files.copy(sys.executable, "/usr/local/bin/python")
        files.copy(sysconfig.get_path("stdlib"), f"/usr/local/lib/{python}", ("site-packages", "test", "config-*"))
        for folder in ("/home/airflow", "/opt/airflow", "/opt/airflow/dags", "/opt/airflow/logs"):
            files.folder(folder, 0o775, 50000)
        files.copy(environment / "lib", f"{local}/lib")
        files.text(f"{local}/pyvenv.cfg", "home = /usr/local/bin\n")
        files.link(f"{local}/bin/python", "/usr/local/bin/python")
        files.text(f"{local}/bin/airflow", f"#!{local}/bin/python\nfrom airflow.__main__ import main\nmain()\n")
        files.add_libraries()


def _postgres(name):
    programs, data = find_postgres(print), "/var/lib/postgresql/data"
    folders = subprocess.check_output([programs / "pg_config", "--sharedir", "--pkglibdir"], text=True).splitlines()
    with image(
        name,
        ENTRYPOINT=["docker-entrypoint.sh"],
        CMD=["postgres"],
        ENV=f"PGDATA={data} PATH={PATH}:{programs}",
        VOLUME=data,
    ) as files:
        files.system("postgres", 999, 999, "/var/lib/postgresql")
        for folder in (programs, *folders):
            files.copy(folder, leave_out=("bitcode", "llvmjit*", "man"))
        for folder in (data, "/var/run/postgresql"):
            files.folder(folder, 0o1777, 999)
        files.text("/usr/local/bin/docker-entrypoint.sh", (ENTRY_POINTS / "postgres.sh").read_text())
        files.add_libraries()


def _redis(name):
    with image(
        name,
        ENTRYPOINT=["docker-entrypoint.sh"],
        CMD=["redis-server"],
        ENV=f"PATH={PATH}",
        WORKDIR="/data",
        VOLUME="/data",
    ) as files:
        files.system("redis", 999, 999, "/data")
        files.copy(find_redis(print), "/usr/local/bin/redis-server")
        files.folder("/data", owner=999)
        files.text("/usr/local/bin/docker-entrypoint.sh", (ENTRY_POINTS / "redis.sh").read_text())
        files.add_libraries()


def _toxiproxy(name):
    with image(name, ENTRYPOINT=["/toxiproxy"], CMD=["-host=0.0.0.0"], ENV="LOG_LEVEL=info") as files:
        files.copy(find_toxiproxy(print), "/toxiproxy")


def _docker_succeeds(*arguments):
    return subprocess.run(["docker", *arguments], capture_output=True).returncode == 0


@cache
def image_for(official):
    """STAND_INS=1 skips the attempt to pull."""
    if not os.environ.get("STAND_INS") and (
        _docker_succeeds("image", "inspect", official) or _docker_succeeds("pull", official)
    ):
        return official
    program, _, tag = official.rpartition("/")[2].partition(":")
    name = f"airflow-chaos-stand-in/{program}:{tag if program == 'airflow' else 'local'}"
    if not _docker_succeeds("image", "inspect", name):
        if program == "airflow":
            _airflow(name, tag)
        else:
            {"postgres": _postgres, "redis": _redis, "toxiproxy": _toxiproxy}[program](name)
    return name
