"""`up` and `down`."""

from airflow_chaos.errors import StackError
from airflow_chaos.runner.command import run_interruptibly
from airflow_chaos.runner.options import Options
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.attach.healing import heal_leftovers
from airflow_chaos.stack.cache import Say
from airflow_chaos.stack.inspection import Wanted
from airflow_chaos.stack.opening import open_own_stack
from airflow_chaos.stack.provision import provision
from airflow_chaos.stack.warm import WarmSlot, slots_folder


def keep_warm(project: Project, options: Options, say: Say) -> None:
    programs = provision(project, say)

    async def start() -> int:
        async with open_own_stack(project, programs, options.slots, keep=True) as stack:
            inspection = await stack.inspect(Wanted(all=True))
            await stack.serve(inspection, inspection.dags)
            return len(inspection.dags)

    count = run_interruptibly(start())
    say(f"Airflow {programs.airflow_version} is up, with {count} DAGs. `airflow-chaos down` removes it.")


def remove_warm(project: Project, say: Say) -> None:
    healed = run_interruptibly(heal_leftovers(project.root, project.attach.url if project.attach else None, say))
    versions = sorted(path.name for path in slots_folder(project).glob("*"))
    for version in versions:
        with WarmSlot(project, version) as slot:
            if not slot.claim():
                raise StackError(f"Another command is using the warm Airflow {version}. Run `down` once it has ended.")
            run_interruptibly(slot.remove())
        say(f"Removed the warm Airflow {version}.")
    if project.deployment == "compose":
        from airflow_chaos.stack.compose.leftovers import remove_leftovers

        remove_leftovers(say)
    if not (versions or healed):
        say("Nothing was left to heal." if project.deployment == "attach" else "This project has no warm stack.")
