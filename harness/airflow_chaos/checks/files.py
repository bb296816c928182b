"""`partial-file` and `changed-files`: no path is ever half-written, and the final files equal a clean run's."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from airflow_chaos.checks import repairs
from airflow_chaos.checks.alarms import occasions
from airflow_chaos.checks.digest import Digest
from airflow_chaos.checks.finding import about, once_per_task
from airflow_chaos.checks.poisoned_retry import blocking_tasks
from airflow_chaos.checks.rows import differences
from airflow_chaos.checks.story import Story
from airflow_chaos.evidence import FileComparison
from airflow_chaos.history import Compared, FileWritten, History, PartialFile, Requested, Try
from airflow_chaos.results import Finding
from airflow_chaos.wording import count, listing, names, try_of


def check_partial_files(history: History) -> Iterator[Finding]:
    return once_per_task(
        about(
            partial.of,
            "partial-file",
            f"After {try_of(partial.of)} ended, `{partial.path}` held {count(partial.bytes, 'byte')} of the "
            f"{partial.clean_bytes:,} that a clean run leaves. Whatever read it then got a half-written file.",
            subject=partial.path,
            repair=repairs.IN_PLACE,
        )
        for partial in Digest.of(history).each(PartialFile)
    )


def check_files(history: History) -> Iterator[Finding]:
    digest = Digest.of(history)
    story, writes, why = Story(digest), _writes(digest), occasions(digest)
    writers = defaultdict(list, {path: [write.of for write in own] for path, own in writes.items()})
    alarms = {path for path, own in writes.items() if all(why.get(id(write)) == "alarm" for write in own)}
    extras: dict[str, list[FileComparison]] = defaultdict(list)
    lost = []
    for file in _definite([file for compared in digest.each(Compared) for file in compared.files]):
        if file.status == "extra":
            if file.path not in alarms:
                extras[posixpath.dirname(file.path)].append(file)
        elif file.status == "missing":
            lost.append(file)
        elif difference := _difference(file):
            grew = file.rows.duplicated > 0 if file.rows else file.bytes > file.clean_bytes
            repair = repairs.APPEND if grew else repairs.REWRITE
            yield _finding(story, file, file.path, f"`{file.path}` {difference}", writers[file.path], repair)
    victim, blocking = (story.victim, blocking_tasks(story)) if lost else (None, None)
    for file in lost:
        if not writers[file.path] and blocking:
            continue
        message = f"{story.opening()} `{file.path}`, which a clean run leaves, is missing."
        yield about(
            victim.of if victim else next(iter(writers[file.path]), None),
            "changed-files",
            f"{message} {story.tell_loss(victim)}" if victim else message,
            subject=file.path,
            repair=repairs.SWALLOWED if victim and story.swallowed(victim) else repairs.REWRITE,
            file=file,
        )
    # Extra files often have random names, so their folder is what identifies the defect.
    in_folder: dict[str, list[Try]] = defaultdict(list)
    for path, tries in writers.items():
        in_folder[posixpath.dirname(path)] += tries
    for folder, files in extras.items():
        what = f"it left {count(len(files), 'file')} that a clean run does not: {names(file.path for file in files)}"
        if rows := next((found for file in files if file.rows and (found := differences(file.rows))), None):
            what += f". In all, that output {listing(rows.values())}"
        authors = {of.instance for file in files for of in writers[file.path]}
        suspects = [of for of in in_folder[folder] if not authors or of.instance in authors]
        yield _finding(story, files[0], f"{folder or '.'}/", what, suspects, repairs.UNSTABLE_NAME)


def _definite(files: list[FileComparison]) -> list[FileComparison]:
    """Where clean runs differ, so may the number of files. Only one of a group of like files carries the doubt."""
    uncounted = ("extra", "missing")
    doubtful = {
        posixpath.dirname(file.path)
        for file in files
        if file.doubt and file.status in uncounted and not (file.rows and differences(file.rows))
    }
    return [file for file in files if file.status not in uncounted or posixpath.dirname(file.path) not in doubtful]


def _difference(file: FileComparison) -> str | None:
    if file.rows and (found := differences(file.rows)):
        return listing(found.values())
    if file.status != "changed" or file.doubt or (file.rows and file.rows.doubt):
        return None
    if file.bytes == file.clean_bytes:
        return "has the size of a clean run's, but other content"
    return f"holds {count(file.bytes, 'byte')} where a clean run leaves {file.clean_bytes:,}"


def _writes(digest: Digest) -> dict[str, list[FileWritten | Requested]]:
    writes: dict[str, list[FileWritten | Requested]] = defaultdict(list)
    for written in digest.each(FileWritten):
        writes[written.path].append(written)
    for request in digest.each(Requested):
        if request.method in ("PUT", "POST", "DELETE"):
            writes[f"s3:/{request.path.partition('?')[0]}"].append(request)
    return writes


def _finding(story: Story, file: FileComparison, subject: str, what: str, writers: list[Try], repair: str) -> Finding:
    message = f"{story.opening()} {what}."
    if suspect := story.suspect(writers):
        message += " " + story.tell(suspect, "wrote there" if file.status == "extra" else "wrote it")
        of: Try | None = suspect.of
    else:
        # A subprocess writes files unseen.
        victim = story.victim
        of = victim.of if victim else None
    repair = repairs.OVERLAP if story.overlapped else repair
    return about(of, "changed-files", message, subject=subject, repair=repair, file=file)
