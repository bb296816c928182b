"""Airflow DAGs that write through PostgresHook."""

import contextlib
import tempfile

from twins import APPEND, UPSERT, Variable, hook, pair, task


@pair()
def swallowed(repaired):
    @task
    def load():
        with contextlib.suppress(() if repaired else Exception):
            hook().run(UPSERT)

    load()


@pair()
def swallowed_read(repaired):
    @task
    def extract():
        with contextlib.suppress(() if repaired else Exception):
            return [row[0] for row in hook().get_records("SELECT id FROM source")]
        return []

    @task
    def load(ids):
        hook().run("INSERT INTO keyed SELECT unnest(%s::int[]) ON CONFLICT DO NOTHING", parameters=[ids])

    load(extract())


@pair()
def swallowed_later(repaired):
    @task
    def load():
        (last,) = hook().get_first("SELECT max(id) FROM source")
        ids = []
        with contextlib.suppress(() if repaired else Exception):
            ids = [row[0] for row in hook().get_records(f"SELECT id FROM source WHERE id <= {last}")]
        hook().run("INSERT INTO keyed SELECT unnest(%s::int[]) ON CONFLICT DO NOTHING", parameters=[ids])

    load()


@pair()
def keyed(repaired):
    @task
    def load():
        hook().run(UPSERT if repaired else "INSERT INTO keyed SELECT * FROM source")

    load()


@pair()
def batched(repaired):
    @task
    def load():
        # It takes any row for the whole load, so only a cut between its commits shows the defect.
        if not hook().get_first("SELECT count(*) FROM keyed")[0]:
            hook().insert_rows("keyed", [(n, 1) for n in range(20)], commit_every=20 if repaired else 4)

    load()


@pair()
def watermark(repaired):
    @task
    def load():
        (mark,) = hook().get_first("SELECT n FROM totals WHERE name = 'watermark'")
        steps = ["UPDATE totals SET n = 20 WHERE name = 'watermark'", f"{APPEND} WHERE id > {mark}"]
        for transaction in [steps] if repaired else steps:
            hook().run(transaction)

    load()


@pair()
def variable(repaired):
    @task
    def advance():
        mark = int(Variable.get("mark", "0"))
        if not repaired:
            Variable.set("mark", "20")
        return mark

    @task
    def load(mark):
        hook().run(f"INSERT INTO keyed SELECT * FROM source WHERE id > {mark} ON CONFLICT DO NOTHING")
        Variable.set("mark", "20")

    load(advance())


@pair(retries=0)
def increment(repaired):
    @task
    def load():
        hook().run(f"UPDATE totals SET n = {0 if repaired else 'n'} + 20 WHERE name = 'rows'")

    load()


@pair()
def copied(repaired):
    @task
    def load():
        if repaired:
            hook().run("TRUNCATE facts")
        with tempfile.NamedTemporaryFile("w") as file:
            file.writelines(f"{n}\t1\n" for n in range(20))
            file.flush()
            hook().copy_expert("COPY facts (id, amount) FROM STDIN", file.name)

    load()


@pair()
def function(repaired):
    @task
    def load():
        hook().get_first("SELECT replace_facts()" if repaired else "SELECT append_facts()")

    load()


@pair()
def procedure(repaired):
    @task
    def load():
        hook().run(f"CALL load_in_halves({repaired})", autocommit=True)

    load()


@pair()
def unlogged(repaired):
    table = "stage" if repaired else "fast_stage"

    @task
    def stage():
        hook().run([f"DELETE FROM {table}", f"INSERT INTO {table} SELECT * FROM source"])

    @task
    def load():
        hook().run(f"INSERT INTO keyed SELECT * FROM {table} ON CONFLICT DO NOTHING")

    stage() >> load()


@pair()
def mapped(repaired):
    @task
    def load(part):
        clear = [f"DELETE FROM facts WHERE id % 4 = {part}"] if repaired else []
        hook().run([*clear, f"{APPEND} WHERE id % 4 = {part}"])

    load.expand(part=[0, 1, 2, 3])
