"""Real uv, against an index on loopback that holds tiny stand-ins."""

import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from airflow_chaos.errors import InputError, StackError
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.environment import airflow_python, installed_version
from airflow_chaos.stack.releases import resolve_version
from airflow_chaos.stack.requirements import Requirements

OLD, NEW = "2025-01-01T00:00:00Z", "2026-12-31T00:00:00Z"
PLAIN = "apache-airflow-providers-postgres apache-airflow-providers-http psycopg2-binary asyncpg greenlet extra"
RELEASES = {
    **{name: {"1": OLD} for name in PLAIN.split()},
    "apache-airflow": {"3.1.8": None, "3.2.2": OLD, "3.3.2": OLD, "3.9.0": NEW},
    "dependency": {"1": OLD, "2": NEW},
    "theirs": {"1": OLD, "2": NEW},
}


def wheel(folder, name, version):
    stem = f"{name.replace('-', '_')}-{version}"
    needs = "Requires-Dist: dependency\nProvides-Extra: more\nRequires-Dist: extra; extra == 'more'\n"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs if name == 'apache-airflow' else ''}"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{stem}.dist-info/METADATA", metadata)
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{stem}.dist-info/RECORD", "")
    return Path(archive.filename).name


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    for name, versions in RELEASES.items():
        files = [(wheel(folder / name, name, version), time) for version, time in versions.items()]
        dated = [(file, {"upload-time": time} if time else {}) for file, time in files]
        listed = [{"filename": file, "url": file, "hashes": {}, **date} for file, date in dated]
        (folder / name / "index.html").write_text(json.dumps({"meta": {"api-version": "1.1"}, "files": listed}))

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def guess_type(self, path):
            return "application/vnd.pypi.simple.v1+json"

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def project(tmp_path, monkeypatch, index):
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    settings = {"UV_DEFAULT_INDEX": index, "UV_CACHE_DIR": tmp_path / "uv", "UV_NO_CONFIG": 1, "NO_PROXY": "127.0.0.1"}
    for name, value in (settings | {"AIRFLOW_CHAOS_CACHE": tmp_path / "cache"}).items():
        monkeypatch.setenv(name, str(value))

    def make(version="3.2", **files):
        paths = {key: tmp_path / f"{key}.txt" for key in files}
        for key, text in files.items():
            paths[key].write_bytes(text.encode())
        return Project(root=tmp_path, dags=tmp_path / "dags", airflow={"version": version, **paths})

    return make


def installed(project):
    records = airflow_python(project, print).parent.parent.glob("lib/*/site-packages/*.dist-info")
    return {record.stem for record in records}


@pytest.mark.parametrize(
    ("written", "version"),
    [("3.1", "3.1.8"), ("3.1.2", "3.1.2"), ("2", "2.11.2"), ("3.10", "3.10.0"), ("3.5.0rc1", "3.5.0rc1")],
)
def test_versions(written, version):
    assert resolve_version(written) == version


@pytest.mark.parametrize("written", ["latest", "2.9.3", "", "3.1.x"])
def test_bad_versions(written):
    with pytest.raises(InputError):
        resolve_version(written)


def test_a_version_is_installed_once_with_dependencies_of_its_time(project):
    said = []
    python = airflow_python(project(), said.append)
    assert airflow_python(project(), said.append) == python
    assert len(said) == 1
    assert installed_version(python) == "3.2.2"
    assert "dependency-1" in installed(project())
    assert subprocess.run([python, "-c", "pass"]).returncode == 0


def test_an_unknown_version_gets_the_newest_dependencies(project):
    assert {"apache_airflow-3.9.0", "dependency-2"} <= installed(project("3.9"))


def test_a_newer_requirement_installs_and_moves_nothing_else(project):
    assert {"theirs-2", "dependency-1"} <= installed(project(requirements="theirs>=2"))


@pytest.mark.parametrize("pin", [1, 2])
def test_what_constraints_leave_open_is_still_of_its_time(project, pin):
    found = installed(project(requirements="theirs", constraints=f"theirs=={pin}\napache-airflow==3.3.2"))
    assert {f"theirs-{pin}", "dependency-1", "apache_airflow-3.2.2"} <= found


def test_constraints_stand_in_for_dates(project):
    with pytest.raises(InputError, match=r"set airflow\.constraints"):
        installed(project("3.1.8"))
    assert {"apache_airflow-3.1.8", "dependency-1"} <= installed(project("3.1.8", constraints="dependency==1"))


def test_requirements_as_people_keep_them(project, tmp_path):
    local = wheel(tmp_path / "more files", "local", "1")
    nested = tmp_path / "more files/nested.txt"
    nested.write_text(f"./{local}\n")
    text = "\ufeffApache_Airflow[more] == 3.3.2  # café\r\napache-airflow-core==3.3.2\r\n-r 'more files/nested.txt'\r\n"
    assert {"apache_airflow-3.2.2", "extra-1", "local-1"} <= installed(project(requirements=text))
    nested.write_text("theirs")
    assert "theirs-1" in installed(project(requirements=text))


def test_a_local_package_is_copied_and_its_edits_are_noticed(project, tmp_path, tmp_path_factory):
    (tmp_path / "dags").mkdir()
    requirements = Requirements.of(project(requirements="-e .[fast]"), "3.2.2")
    before = requirements.fingerprint()
    (tmp_path / "dags/new.py").touch()
    assert requirements.fingerprint() == before
    (tmp_path / "module.py").touch()
    assert requirements.fingerprint() != before
    scratch = tmp_path_factory.mktemp("scratch")
    assert f"{scratch}/package-0[fast]" in requirements.write(scratch).read_text()
    assert (scratch / "package-0/module.py").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"version": "3.2.99"}, r"Airflow 3.2.99 could not be installed(?s:.*)apache-airflow==3.2.99"),
        ({"requirements": "theirs==7"}, r"requirements.txt could not be installed(?s:.*)theirs==7"),
        ({"requirements": "theirs=1"}, r"requirements.txt could not be installed(?s:.*)theirs=1"),
        ({"requirements": "-r absent.txt"}, "requirements.txt names absent.txt"),
    ],
)
def test_mistakes_are_input_errors(project, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        airflow_python(project(**settings), print)
    assert not list(tmp_path.glob("cache/*/"))


def test_no_network_is_not_the_users_mistake(project, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(StackError, match="Check the network"):
        airflow_python(project(), print)


def test_an_existing_environment_is_used_as_it_is(tmp_path):
    project = Project(root=tmp_path, dags=tmp_path, airflow={"python": sys.executable})
    assert airflow_python(project, pytest.fail) == Path(sys.executable)
    with pytest.raises(InputError, match=r"airflow\.python"):
        installed_version(tmp_path / "bin/python")
    (tmp_path / "lib/python3.11/site-packages/apache_airflow-2.9.3+vendor.1.dist-info").mkdir(parents=True)
    with pytest.raises(InputError, match=r"2\.9\.3 is too old"):
        installed_version(tmp_path / "bin/python")
