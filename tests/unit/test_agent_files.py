"""Each test runs a task's code in a process of its own, since audit hooks cannot be removed."""

import json
import os
import socketserver
import subprocess
import sys
import tempfile
import textwrap
import threading
from pathlib import Path

import pytest

WRITERS = {
    "text": "with open(path, 'w') as f: f.write('héllo\\n' * 5)",
    "never closed": "open(path, 'w').write('hello')",
    "unbuffered": "with open(path, 'wb', buffering=0) as f: assert f.write(b'hello') == 5",
    "large": "Path(path).write_bytes(b'x' * 1_000_000)",
    "pathlib": "Path(path).write_text('hello')",
    "fdopen": "with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT), 'w') as f: print('hello', file=f)",
    "csv": "with open(path, 'w', newline='') as f: csv.writer(f).writerows([[1, 2]] * 5000)",
    "json": "with open(path, 'w') as f: json.dump({'a': [1, 2]}, f)",
    "gzip": "with gzip.GzipFile(path, 'wb', mtime=0) as f: f.write(b'hello')",
    "copy": "shutil.copy(json.__file__, path)",
    "subprocess": "with open(path, 'w') as f: subprocess.run(['echo', 'hello'], stdout=f)",
    "to_csv": "table.to_pandas().to_csv(path)",
    "to_parquet": "table.to_pandas().to_parquet(path)",
    "write_table": "pyarrow.parquet.write_table(table, path)",
    "by name": "with open(path, 'wb') as f: pyarrow.parquet.write_table(table, f.name)",
    "write_csv": "pyarrow.csv.write_csv(table, path)",
    "write_feather": "pyarrow.feather.write_feather(table, path)",
}
IMPORTS = "import csv, gzip, json, os, shutil, subprocess, tempfile\nfrom pathlib import Path\n"
ARROW = "import pyarrow.csv, pyarrow.feather, pyarrow.parquet\ntable = pyarrow.table({'a': [1, 2, 3]})\n"


@pytest.fixture
def task(tmp_path):
    """Runs code, and returns each question with what its file held at that moment."""
    for name in ("out", "private", "elsewhere"):
        (tmp_path / name).mkdir()

    def run(code, hold=False, token="try-1", in_lane=("out", "private")):
        asked = []

        class Harness(socketserver.StreamRequestHandler):
            def handle(self):
                question = json.loads(self.rfile.readline())
                for path in map(Path, question.get("paths") or [question["path"]]):
                    content = path.read_bytes() if path.is_file() else None
                    asked.append((question["op"], os.path.relpath(path, tmp_path), content))
                self.wfile.write(json.dumps({"hold": hold}).encode() + b"\n")

        with (
            tempfile.TemporaryDirectory(dir="/tmp") as short,
            socketserver.UnixStreamServer(f"{short}/channel", Harness) as server,
        ):
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
            folders = {"outputs": [str(tmp_path / "out")], "private": [str(tmp_path / name) for name in in_lane]}
            env = {"AIRFLOW_CHAOS_CHANNEL": f"{short}/channel", "AIRFLOW_CHAOS_FILES": json.dumps(folders)}
            env |= {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path / "private")}
            start = "from airflow_chaos.agent import files\nfiles.install()\nfiles.install()\n" + IMPORTS
            start += f"os.environ['AIRFLOW_CHAOS_TOKEN'] = {token!r}\n" if token else ""
            command = [sys.executable, "-c", start + textwrap.dedent(code)]
            done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120)
            server.shutdown()
        assert done.returncode == 0, done.stderr
        return asked

    return run


def write_each(folder):
    return ARROW + "".join(f"path = {f'{folder}/{name}'!r}\n{code}\n" for name, code in WRITERS.items())


def test_mid_write_lands_once_on_part_of_the_content_whatever_writes_it(task, tmp_path):
    asked = task(write_each("out") + write_each("private"), hold=True)
    for name in WRITERS:
        seen = [(op, content) for op, path, content in asked if path == f"out/{name}"]
        assert [op for op, _ in seen] == ["file_opened", "mid_write", "file_closed"], name
        part, whole = seen[1][1], (tmp_path / "private" / name).read_bytes()
        assert 0 < len(part) < len(whole) and whole.startswith(part), name
        assert seen[2][1] == whole, name


def test_mid_write_lands_in_what_a_shell_redirects_to(task, tmp_path):
    (tmp_path / "out/log").write_text("old ")
    (tmp_path / "private/append.sh").write_text("printf news >>out/log")
    code = """
        subprocess.run('printf abcd 2>&1 > "$TO"/new', shell=True, env={'TO': 'out'})
        subprocess.run(['sh', 'private/append.sh'])
    """
    held = [(path, content) for op, path, content in task(code, hold=True) if op == "mid_write"]
    assert held == [("out/new", b"ab"), ("out/log", b"old ne")]
    assert (tmp_path / "out/log").read_text() == "old news"


def test_a_file_that_a_shell_renames_into_place_is_never_cut(task):
    assert task("subprocess.run('seq 9 > out/a.tmp && mv out/a.tmp out/a', shell=True)", hold=True) == []


def test_a_command_may_be_any_iterable(task):
    asked = task("subprocess.run(map(str, ['sh', '-c', 'echo hi > out/a']), check=True)")
    assert asked[-1] == ("file_closed", "out/a", b"hi\n")


def test_mid_write_lands_in_appends_temporary_files_and_datasets(task, tmp_path):
    (tmp_path / "out/log").write_text("old ")
    code = """
        with open('out/log', 'a') as f: f.write('news')
        with tempfile.NamedTemporaryFile('w', dir='out', delete=False) as f: f.write('abcd')
        import pyarrow.parquet
        pyarrow.parquet.write_to_dataset(pyarrow.table({'a': [1], 'b': [2]}), 'out/set', partition_cols=['a'])
    """
    held = [(path, content) for op, path, content in task(code, hold=True) if op == "mid_write"]
    assert [content for _, content in held[:2]] == [b"old ne", b"ab"]
    (path, part), *others = held[2:]
    assert not others and 0 < len(part) < (tmp_path / path).stat().st_size


def test_without_a_hold_writes_go_straight_to_the_file(task):
    asked = task("with open('out/a', 'w') as f: f.write('hi'); assert 'write' not in vars(f.buffer.raw)\nopen('out/a')")
    assert asked == [("file_opened", "out/a", b""), ("file_closed", "out/a", b"hi")]


def test_it_does_nothing_outside_a_task(task):
    assert task("open('out/a', 'w').close(); open('elsewhere/a', 'w').close()", token=None) == []


def test_each_outside_path_is_reported_once_before_it_changes(task, tmp_path):
    changed = [*WRITERS, "removed", "replaced", "moved", "tree/leaf", "linked", "database"]
    (tmp_path / "elsewhere/tree").mkdir()
    for name in [*changed, "read"]:
        (tmp_path / "elsewhere" / name).write_text("old")
    (tmp_path / "private/link").symlink_to(tmp_path / "elsewhere/linked")
    code = """
        os.chdir('elsewhere')
        os.remove('removed'); os.replace('moved', 'replaced'); shutil.rmtree('tree'); open('read').read()
        os.makedirs('new', exist_ok=True); os.makedirs('.', exist_ok=True)
        open('../private/link', 'a').write('x'); open('text', 'a').write('again'); open(os.devnull, 'w')
        import sqlite3; sqlite3.connect('database'); sqlite3.connect(':memory:')
    """
    expected = [(name, b"old") for name in changed] + [("tree", None), ("new", None)]
    assert sorted(task(write_each("elsewhere") + textwrap.dedent(code))) == sorted(
        ("outside_write", f"elsewhere/{name}", content) for name, content in expected
    )


def test_an_output_outside_the_lane_is_reported_before_it_is_truncated(task, tmp_path):
    (tmp_path / "out/a").write_text("old")
    assert task("open('out/a', 'w').close()", in_lane=["private"])[0] == ("outside_write", "out/a", b"old")


def test_paths_that_a_command_or_its_script_mentions_are_reported(task, tmp_path):
    there = tmp_path / "elsewhere"
    (tmp_path / "private/job.sh").write_text(f'echo a >>{there}/log\necho b > "$TO/two words"\n: {there}/days/*.csv')
    command = (
        f"/bin/sh job.sh 2>/dev/null; : --to={there}/flag {tmp_path}/out/a http://api.invalid/a/b s/a/b/ /tmp 4 / 2"
    )
    asked = task(f"subprocess.run(['/bin/sh', '-c', {command!r}], cwd='private', env={{'TO': '{there}'}})")
    assert {op for op, _, _ in asked} == {"outside_mention"}
    assert [(path, content) for _, path, content in asked] == [
        (f"elsewhere/{name}", None) for name in ("days", "flag", "log", "two", "two words")
    ]
