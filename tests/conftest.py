import asyncio
import shutil
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

from airflow_chaos.stack.postgres import Postgres
from airflow_chaos.stack.programs import find_postgres


@pytest.fixture(scope="session")
def postgres():
    # Not under pytest's own folder, which Postgres could not enter when the tests run as root.
    folder = Path(tempfile.mkdtemp(prefix="chaos-test-", dir="/tmp"))
    server = Postgres(find_postgres(print), folder)
    server.initialize()
    asyncio.run(server.start())
    yield server
    asyncio.run(server.discard())
    shutil.rmtree(folder)


@pytest.fixture
def new_database(postgres):
    """Makes an empty database, and returns its name."""

    def make():
        name = f"db_{uuid.uuid4().hex}"
        with psycopg.connect(postgres.dsn(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return name

    return make
