"""What a DAG does with no faults, learned from two clean runs."""

from airflow_chaos.explore.footprints import TASK, footprints
from airflow_chaos.frozen import Frozen
from airflow_chaos.history import MAIN, AnyEvent, CleanRun, Requested, Try
from airflow_chaos.outputs.files import FileBaseline
from airflow_chaos.scenario.model import Fault, Point
from airflow_chaos.warehouse.baseline import Baseline


class Reference(Frozen):
    clean: CleanRun
    events: tuple[AnyEvent, ...]  # of the first clean run, from which `explore` finds its cuts
    twin_events: tuple[AnyEvent, ...] = ()  # of the other
    tables: Baseline | None = None  # None if the clean runs did not finish
    files: FileBaseline | None = None
    longest_silence: float = 0
    serial_reason: str | None = None

    @property
    def leaves_output(self) -> bool:
        """Rows in a table that it changed, a file or object, or a request that took effect."""
        databases = self.tables.databases.values() if self.tables else ()
        return (
            any(plan.written and it.clean.tables[name].rows for it in databases for name, plan in it.plans.items())
            or bool(self.files and self.files.groups)
            or any(isinstance(event, Requested) and event.took_effect for event in self.events)
        )

    @property
    def local_doubts(self) -> set[str]:
        """Those about one table or file, which leave the others fit to judge."""
        databases = self.tables.databases.values() if self.tables else ()
        about_tables = {" ".join(plan.doubts) for database in databases for plan in database.plans.values()}
        return about_tables | set(self.files.doubts if self.files else ())

    def fit(self, fault: Fault) -> Fault:
        """With `or_nearest`, moves the fault to a point that the task reaches. A repair may have removed its own."""
        at = fault.at
        if at is None or at.task is None or not at.or_nearest:
            return fault
        prints = footprints(self.events)
        tries = [of for of in prints if (of.run, of.task) == (at.dag or MAIN, at.task)]

        def distance(of: Try) -> tuple[int, int]:
            return abs(of.map_index - (at.map_index or 0)), abs(of.number - at.try_number)

        points: tuple[Point, ...] = (
            (at.point, "end") if fault.target == TASK else (at.point, "before_commit", "connect")
        )
        for point in points:
            for of in sorted(tries, key=distance):
                if count := len(prints[of].at(fault.target, point)):
                    index = None if at.map_index is None or of.map_index < 0 else of.map_index
                    moved = {"point": point, "nth": min(at.nth, count), "map_index": index, "try_number": of.number}
                    moved |= {"statement": None} if point != at.point else {}
                    return fault.model_copy(update={"at": at.model_copy(update=moved)})
        return fault
