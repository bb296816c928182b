"""The files of an output folder."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from airflow_chaos.errors import InputError
from airflow_chaos.report.junit import render_junit
from airflow_chaos.report.markdown import render_markdown
from airflow_chaos.report.masking import mask_results
from airflow_chaos.results import Results

RESULTS = "results.json"
FORMAT: int = Results.model_fields["format"].default
_NIGHTS_SHOWN = 14


def write_results(results: Results, folder: Path) -> None:
    replace_file(folder / RESULTS, mask_results(results).model_dump_json(indent=1) + "\n")


def write_reports(results: Results, folder: Path, earlier: Sequence[Results] = ()) -> None:
    """`earlier` are older nights, oldest first, for trends."""
    write_results(results, folder)
    write_views(results, folder, earlier)


def write_views(results: Results, folder: Path, earlier: Sequence[Results]) -> None:
    """All but results.json."""
    from airflow_chaos.report.page import render_page  # Jinja is slow to import

    results, earlier = mask_results(results), [mask_results(night) for night in earlier[1 - _NIGHTS_SHOWN :]]
    replace_file(folder / "junit.xml", render_junit(results))
    replace_file(folder / "summary.md", render_markdown(results, earlier))
    replace_file(folder / "report.html", render_page(results, earlier))


def read_results(folder_or_file: Path) -> Results:
    path = folder_or_file / RESULTS if folder_or_file.is_dir() else folder_or_file
    try:
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the folder that a run wrote (--out).") from None
    except ValueError as error:
        raise _damaged(path, f"it is not valid JSON ({error})") from None
    if isinstance(stored, dict) and isinstance(stored.get("format"), int) and stored["format"] > FORMAT:
        raise InputError(
            f"{path} has format {stored['format']}, which is newer than the format {FORMAT} "
            "that this version reads. Upgrade airflow-chaos."
        )
    try:
        return Results.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc'])) or 'the top level'}: {first['msg']}") from None


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged, or is not from airflow-chaos: {cause}. Run the scenarios again.")


def replace_file(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another folder with --out.") from None
