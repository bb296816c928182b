import gzip
import io
import json
import uuid
from datetime import UTC, datetime, timedelta

import pyarrow.parquet
import pytest
from support.warehouse import warehouse as warehouse

from airflow_chaos.outputs.files import FileBaseline, compare_files, find_partial, learn_files, snapshot_files
from airflow_chaos.scenario.project import TableRule
from airflow_chaos.warehouse.snapshot import RunFacts


class Run:
    def __init__(self, folder, number, tries):
        self.id, self.uuid, self.tries = f"chaos__{uuid.uuid4().hex[:12]}", uuid.uuid4(), tries
        self.now = datetime(2031, 5, 6, 12, 30, 5, 1234, tzinfo=UTC) + timedelta(seconds=(0, 9, 90_000)[number])
        self.facts = RunFacts(began=self.now, ended=self.now, aliases={self.id: "<run id>"}, tries=tries)
        self.root = folder / self.id
        self.roots = {"out": self.root, "s3://absent": folder / "absent"}

    def write(self, make):
        for name, data in (make(self) if callable(make) else make).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return self


class Outputs:
    def __init__(self, dsn_of, folder):
        self.dsn_of, self.folder = dsn_of, folder

    def learn(self, make, rules=None, tables=None):
        runs = [Run(self.folder, number, (1,)).write(make) for number in (0, 1)]
        snapshots = [snapshot_files(run.roots, self.folder / f"copy-{run.id}", run.facts) for run in runs]
        baseline = learn_files(self.dsn_of, *snapshots, rules or {}, tables)
        self.baseline = FileBaseline.model_validate_json(baseline.model_dump_json())
        return self.baseline.doubts

    def compare(self, make):
        run = Run(self.folder, 2, (1, 2)).write(make)
        return compare_files(self.dsn_of, self.baseline, run.roots, run.facts)

    def statuses(self, make):
        found = self.compare(make)
        assert not any(file.doubt for file in found)
        return sorted(file.status for file in found)

    def partial(self, name, data):
        run = Run(self.folder, 2, (1,)).write({name: data})
        return find_partial(self.baseline, f"out/{name}", run.root / name, run.facts)


@pytest.fixture
def outputs(warehouse, tmp_path):
    return Outputs(warehouse.dsn_of, tmp_path)


def encode(name, rows):
    if name.endswith(".gz"):
        return gzip.compress(encode(name[:-3], rows), mtime=uuid.uuid4().int % 1000)
    if name.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer := io.BytesIO())
        return buffer.getvalue()
    if name.endswith(".jsonl"):
        return "".join(json.dumps(row, default=str) + "\n" for row in rows).encode()
    delimiter = "\t" if name.endswith(".tsv") else ","
    return "".join(delimiter.join(map(str, row)) + "\n" for row in [rows[0], *(r.values() for r in rows)]).encode()


FORMATS = ["a.csv", "a.tsv", "a.jsonl", "a.parquet", "a.csv.gz", "a.parquet.gz"]


@pytest.mark.parametrize("name", FORMATS)
def test_rows_are_compared_without_volatile_columns(outputs, name):
    def export(*keys):
        def row(run, k):
            return {"k": k, "é": "a\\b", "at": run.now, "day": run.now.date(), "id": str(uuid.uuid4()), "run": run.id}

        return lambda run: {name: encode(name, [row(run, k) for k in keys])}

    assert outputs.learn(export(1, 2)) == ()
    (same,) = outputs.compare(export(2, 1))
    assert (same.path, same.status, set(same.rows.ignored)) == (f"out/{name}", "same", {"at", "day", "id"})
    for keys, expected in (((1, 2, 1, 2), (2, 0, 0)), ((1,), (0, 1, 0)), ((1, 3), (0, 0, 1))):
        (found,) = outputs.compare(export(*keys))
        assert found.status == "changed"
        assert (found.rows.duplicated, found.rows.missing, found.rows.changed) == expected


@pytest.mark.parametrize(("text", "extra"), [("k,v\n1,a\n", 2), ("1,a\n2,b\n", 2), ("k;v\r\n1;a\r\n", 2)])
def test_appending_doubles_rows_and_header(outputs, text, extra):
    outputs.learn({"a.csv": text})
    (found,) = outputs.compare({"a.csv": text * 2})
    assert (found.status, found.rows.duplicated, found.rows.missing) == ("changed", extra, 0)
    (emptied,) = outputs.compare({"a.csv": ""})
    assert (emptied.status, emptied.rows.rows) == ("changed", 0)


def test_other_and_unreadable_files_go_by_bytes(outputs):
    def make(run, total=5):
        return {f"{run.id}/a.txt": f"{run.id} {run.uuid} at {run.now}: {total}", "b.parquet": b"\xff\0"}

    assert outputs.learn(make) == ()
    assert {file.path: file.status for file in outputs.compare(make)} == {
        "out/<run id>/a.txt": "same",
        "out/b.parquet": "same",
    }
    assert outputs.statuses(lambda run: make(run, 10) | {"b.parquet": b"\xff"}) == ["changed", "changed"]
    assert outputs.statuses({}) == ["missing", "missing"]


@pytest.mark.parametrize("suffix", ["csv", "bin"])
@pytest.mark.parametrize(
    "name",
    [
        lambda run, attempt: f"part-{uuid.uuid4()}",
        lambda run, attempt: f"{uuid.uuid4().hex[:8]}/part",
        lambda run, attempt: f"at_{run.now + timedelta(microseconds=attempt):%Y-%m-%dT%H-%M-%S.%f}",
        lambda run, attempt: f"at_{run.now + timedelta(hours=2, seconds=attempt):%Y-%m-%d_%H-%M-%S}",
        lambda run, attempt: f"{run.now:%Y%m%d}_try{attempt}",
        lambda run, attempt: f"part_{attempt}",
    ],
)
def test_a_doubled_object_is_extra_and_a_renamed_one_is_not(outputs, name, suffix):
    def make(*attempts):
        return lambda run: {f"{name(run, attempt)}.{suffix}": "k\n1\n" for attempt in attempts}

    assert outputs.learn(make(1)) == ()
    assert outputs.statuses(make(2)) == ["same"]
    assert outputs.statuses(make(1, 2)) == ["extra", "same"]


def test_parts_with_random_names_are_compared_together(outputs):
    def make(*keys):
        return lambda run: {f"{uuid.uuid4()}.csv": f"k,at\n{k},{run.now}\n" for k in keys}

    assert outputs.learn(make(1, 2, 3)) == ()
    assert outputs.statuses(make(3, 2, 1)) == ["same"] * 3
    assert outputs.statuses(make(1, 1, 3)) == ["changed", "same", "same"]
    assert outputs.statuses(make(1, 3)) == ["missing", "same", "same"]


def test_staging_files_are_leftovers(outputs):
    staging = ["a.csv.tmp", "a.csv.tmp.77", "a.part", ".a.csv", "tmpx_3k9a1z", "_temporary/0/a.csv", "staging/a.csv"]
    real = ["b.csv", "part-0.csv", "template.csv", "temp_readings.csv", "attempt.csv"]
    outputs.learn({"a.csv": "k\n1\n"})
    found = {file.path: file.status for file in outputs.compare(dict.fromkeys(["a.csv", *staging, *real], "k\n1\n"))}
    expected = {"a.csv": "same"} | dict.fromkeys(staging, "leftover") | dict.fromkeys(real, "extra")
    assert found == {f"out/{name}": status for name, status in expected.items()}


def test_staging_files_that_only_some_clean_runs_leave_are_not_missing(outputs):
    leaves = iter([{}, {"a.csv.tmp": "k\n"}])
    assert outputs.learn(lambda run: {"a.csv": "k\n1\n", **next(leaves)}) == ()
    assert outputs.statuses({"a.csv": "k\n1\n"}) == ["same"]


def test_files_that_differ_between_clean_runs_are_a_doubt_unless_ignored(outputs):
    def make(run):
        return {"a.bin": run.uuid.bytes, "b.csv": f"k,total\n1,{run.uuid.int}\n"}

    assert len(outputs.learn(make)) == 2
    assert [(file.status, bool(file.doubt)) for file in outputs.compare(make)] == [("same", True)] * 2
    assert outputs.learn(make, {"*.bin": TableRule(ignore=True), "out/b.csv": TableRule(ignore=("total",))}) == ()
    assert outputs.statuses(make) == ["same"]


def test_a_generated_key_exported_from_a_table(outputs, warehouse):
    tables = warehouse.learn("CREATE TABLE t (id serial, v text)", "INSERT INTO t (v) VALUES ('a')")
    outputs.learn({"a.csv": "id,v\n1,a\n", "b.csv": "id,v\n7,a\n"}, tables=tables)
    found = outputs.compare({"a.csv": "id,v\n2,a\n", "b.csv": "id,v\n8,a\n"})
    assert [file.status for file in found] == ["same", "changed"]


@pytest.mark.parametrize("name", [*FORMATS, "a.txt"])
def test_half_written_files(outputs, name):
    whole = encode(name, [{"k": k, "v": "long"} for k in range(9)])
    outputs.learn({name: whole})
    assert outputs.partial(name, whole) is None
    for size in (0, len(whole) // 2, len(whole) - 2):
        assert outputs.partial(name, whole[:size]) == (size, len(whole))
    assert outputs.partial(f"{name}.tmp", whole[:5]) is None


@pytest.mark.parametrize("name", ["a.csv", "A.CSV", "a.tsv"])
def test_a_file_with_no_final_line_end_is_half_written_within_its_last_row(outputs, name):
    outputs.learn({name: "k\nlong"})
    assert outputs.partial(name, "k\nlo") == (4, 6)
