"""Which files a run left, and which of the clean run's each one stands for."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from airflow_chaos.frozen import Frozen
from airflow_chaos.outputs.content import Content, read_content
from airflow_chaos.warehouse.aliases import replace_aliases
from airflow_chaos.warehouse.naming import group_by_pattern
from airflow_chaos.warehouse.snapshot import RunFacts
from airflow_chaos.warehouse.volatile_text import clock_pattern, volatile_pattern

_STAGING = re.compile(
    r"""
      (^|/) [._]? (te?mp|temporary|staging|stage) /    # a folder
    | (^|/) \.                                         # hidden
    | (^|/) (tmp[a-z0-9_]{4,}|_?tmp|_?staging) ([._/-]|$)
    | (\.temp|[._-](tmp|staging|inprogress)) \d* ([._-][^/]*)? (/|$)
    | \. (part|partial|swp|new|_COPYING_) (\.[^/]*)? $
    | ~$
    """,
    re.VERBOSE | re.IGNORECASE,
)


class File(Frozen):
    label: str  # with aliases replaced
    path: Path
    bytes: int
    content: Content
    staging: bool  # by the look of its name


class FileSnapshot(Frozen):
    """It names its copies by absolute path, so their folder must stay where it is."""

    files: tuple[File, ...]
    folder: Path
    facts: RunFacts


class Group(Frozen):
    """A file of the clean run, or all of those that only a generated part of the name tells apart."""

    files: tuple[File, ...]
    pattern: str | None = None  # of their timeless names
    random_ids: bool = False  # compared by bytes, it holds them
    skipped: bool = False
    staging: bool = False
    doubt: str | None = None
    unstable: bool = False  # clean runs disagree, so a difference in content proves nothing


def list_files(roots: Mapping[str, Path], facts: RunFacts) -> list[File]:
    found = {}
    for prefix, root in roots.items():
        paths = [Path(folder, name) for folder, _, names in os.walk(root) for name in names]
        for path in filter(Path.is_file, [root, *paths]):
            inner = "" if path == root else os.fsencode(path.relative_to(root)).decode(errors="backslashreplace")
            label = f"{prefix.rstrip('/')}/{inner}".removeprefix("./") if inner else prefix
            found[label] = File(
                label=replace_aliases(label, facts.aliases),
                path=path,
                bytes=path.stat().st_size,
                content=read_content(path, facts.aliases),
                staging=bool(_STAGING.search(inner)),
            )
    return [found[label] for label in sorted(found)]


def snapshot_files(roots: Mapping[str, Path], folder: Path, facts: RunFacts) -> FileSnapshot:
    """`roots` maps the start of a label to a folder or a file, which may be absent."""
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    files = []
    for number, file in enumerate(list_files(roots, facts)):
        suffixes = "".join(suffix for suffix in file.path.suffixes[-2:] if suffix[1:].isalpha())
        copy = shutil.copyfile(file.path, folder / f"file-{number}{suffixes}")
        files.append(file.model_copy(update={"path": copy}))
    return FileSnapshot(files=tuple(files), folder=folder, facts=facts)


def timeless(labels: Iterable[str], runs: Sequence[RunFacts]) -> list[str]:
    times = re.compile(clock_pattern(runs, loosely=False))
    return [times.sub("<time>", label) for label in labels]


def assign(
    labels: Sequence[str], groups: Mapping[str, Group], runs: Sequence[RunFacts], *, complete: bool = True
) -> list[str | None]:
    """The group of each label, if the clean run has a file that it stands for. `complete`: the run left no others."""
    exact = {file.label: name for name, group in groups.items() for file in group.files}
    if exact.keys() >= set(labels):
        return [exact[label] for label in labels]
    volatile = re.compile(volatile_pattern(runs))
    # Where several clean names look alike once times are gone, the one that this run lacks comes last, and wins.
    loose = {volatile.sub("\0", label): exact[label] for label in sorted(exact, key=lambda label: label not in labels)}
    patterns = {group.pattern: name for name, group in groups.items() if group.pattern}
    plain = timeless(labels, runs)
    matched = {
        label: patterns[pattern]
        for pattern, found in group_by_pattern(plain, patterns).items()
        for label in found
        if bool(_STAGING.search(Path(label).name)) <= bool(_STAGING.search(Path(patterns[pattern]).name))
    }
    # A bare try number looks like any other number, so it is believed only where the clean run's name is gone.
    renamed = {
        label[: found.start()] + str(number).zfill(len(found[0])) + label[found.end() :]: exact[label]
        for label in (exact.keys() - set(labels) if complete else ())
        for found in re.finditer(r"\d+", label)
        if int(found[0]) in runs[0].tries
        for number in runs[-1].tries
    }
    return [
        exact.get(label) or loose.get(volatile.sub("\0", label)) or matched.get(name) or renamed.get(label)
        for label, name in zip(labels, plain, strict=True)
    ]
