"""The usual repair for each pattern of defect."""

import re

PLAIN_INSERT = (
    "Make the load repeatable: use INSERT ... ON CONFLICT or MERGE on the rows' key, "
    "or delete the run's partition and insert it again in one transaction."
)
PLAIN_COPY = (
    "COPY into a temporary table and MERGE from it, or delete the run's partition and COPY it again in one transaction."
)
BATCHES = (
    "The load commits as it goes, so a retry starts on top of the batches that landed. "
    "Commit once at the end and replace the run's partition, or upsert each batch on its key."
)
VERSIONS = (
    "Close and add a version only where the source differs from the current one, so that a second try finds no change."
)
INCREMENT = (
    "Set the value from its source instead of adding to it, "
    "or record the run in a ledger table in the same transaction and skip the update if it is there."
)
REPEATED_WRITE = "Make the write give the same result when it runs twice: upsert on a key, or replace the partition."
LOG = "If the table is meant to record every try, mark it `append_only` under `tables` in chaos.yaml."
SWALLOWED = "Let the error escape the task, so that Airflow retries it. Catching it turns lost work into a green run."
WATERMARK = (
    "Commit the watermark, marker or delete in the same transaction as the rows that it stands for, "
    "or choose the rows by the run's data interval."
)
PARTIAL_LOAD = (
    "The retry took a part of the load for the whole. Load in one transaction, or upsert every row on each try."
)
LOST_ROWS = (
    "Make each try do the whole job from the run's data interval, whatever an earlier try left or used up. "
    "Move a watermark in a Variable or a file only once its rows are committed."
)
UNLOGGED = "A crash empties every UNLOGGED table. Keep rows that must outlive one task in ordinary tables."
INHERITED = "Repair the task that left the wrong input. This one may need no change."
OVERLAP = (
    "Give each run its own staging names (put the run id in them), and publish by an upsert or an atomic rename. "
    "Or keep runs apart with max_active_runs=1."
)
APPEND = "Write the whole file under a staging name and os.replace() it into place, instead of appending to it."
IN_PLACE = "Write under a staging name in the same folder, then os.replace() it into place."
UNSTABLE_NAME = "Name the output after the logical date, never the try, the clock or a random id."
REWRITE = "Have each try write the run's whole output from its source, and leave other dates' output alone."
NO_KEY = (
    "Send an Idempotency-Key that is the same on every try, or look the resource up by a run key before creating it. "
    "If repeats do no harm, mark the route `at_least_once` in chaos.yaml."
)
LOST_REQUEST = "Raise on every error reply, and record a request as sent only after it has succeeded."
XCOM = "Write the data to a table, file or object, and push only its address."
AIRFLOW = (
    "This is Airflow's doing, not the DAG's. Run `compare` against another Airflow version to find one without it."
)
STUCK = (
    "If a task is running, give it an execution_timeout and its connections a timeout. "
    "Otherwise Airflow has lost track of it: run `compare` against another Airflow version."
)

MISSING_INPUT = r"UndefinedTable|FileNotFoundError|NoSuchKey|does not exist"
_BY_ERROR = (
    (
        r"(?s)duplicate key.*CONTEXT:\s+COPY",
        "An earlier try's rows are already there. Empty the table, or delete the run's rows, "
        "in the same transaction as the COPY.",
    ),
    (
        r"UniqueViolation|duplicate key",
        "An earlier try's rows are already there. Add ON CONFLICT DO UPDATE (or DO NOTHING) to the INSERT, "
        "or delete the run's rows first in the same transaction.",
    ),
    (
        r"FileExistsError",
        "Accept what an earlier try left: pass exist_ok=True, or write under a staging name and os.replace() it.",
    ),
    (
        r"DagRunAlreadyExists",
        "Set reset_dag_run=True or skip_when_already_exists=True on the task that triggers the run.",
    ),
    (
        r"Duplicate(Table|Object|Column|Schema)|already exists",
        "Use CREATE ... IF NOT EXISTS, DROP ... IF EXISTS first, or a temporary table.",
    ),
    (
        MISSING_INPUT,
        "An earlier try moved or dropped what this one needs. Remove inputs in a later task, "
        "swap tables in one transaction, and use IF EXISTS.",
    ),
)
_LEFTOVERS = "Make the task start from whatever an interrupted try can leave, or do all its work in one transaction."


def for_error(error: str) -> str:
    return next((repair for pattern, repair in _BY_ERROR if re.search(pattern, error)), _LEFTOVERS)
