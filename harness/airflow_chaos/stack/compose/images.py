"""Finds the images, and asks them what they hold."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from airflow_chaos.errors import InputError, StackError
from airflow_chaos.scenario.project import Project
from airflow_chaos.stack.cache import Say, cached
from airflow_chaos.stack.compose.containers import Containers
from airflow_chaos.stack.compose.definition import AIRFLOW_SERVICES, Definition, Service, read_definition
from airflow_chaos.stack.compose.engine import engine, engine_errors, output_of
from airflow_chaos.stack.compose.leftovers import remove_leftovers
from airflow_chaos.stack.compose.postgres import extended
from airflow_chaos.stack.compose.runtime import INSIDE, ComposeRuntime, as_this_user
from airflow_chaos.stack.programs import OLDEST_POSTGRES
from airflow_chaos.stack.releases import resolve_version
from airflow_chaos.stack.run_folder import RunFolder, scratch_folder
from airflow_chaos.stack.runtime import Programs, Runtime


@dataclass(frozen=True)
class Images(Programs):
    """The paths of `Programs` are those inside the images."""

    definition: Definition
    ids: dict[str, str]  # by service
    paths: dict[str, str]  # PATH and PYTHONPATH in Airflow's image

    def runtime(self, folder: RunFolder) -> Runtime:
        return ComposeRuntime(self, folder)

    @property
    def warehouse_key(self) -> object:
        return self.ids["warehouse"]

    @property
    def metadata_key(self) -> object:
        return self.ids["metadata-db"], self.ids["migrate"], self.user_commands


def find_images(project: Project, say: Say) -> Images:
    remove_leftovers(say)
    definition, celery = read_definition(project), project.airflow.executor == "celery"
    services = {name: it for name, it in definition.services.items() if celery or name not in ("worker", "broker")}
    ids = {name: _pulled(service["image"], say) for name, service in services.items()}
    airflow_images = {services[name]["image"] for name in AIRFLOW_SERVICES if name in services}
    if len(airflow_images) > 1:
        raise InputError(
            f"Airflow's services have different images: {', '.join(sorted(airflow_images))}. "
            "Name one for all of them, under `compose.image` in chaos.yaml."
        )
    for folder in filter(Path.is_absolute, map(Path, project.outputs)):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}, of `outputs`, cannot be made here to be mounted: {error.strerror}.") from None

    def ask(service: str, question: Callable[[Service], Service], remedy: str) -> str:
        return _last_line(definition, ids[service], question(services[service]), remedy)

    held = json.loads(
        ask(
            "scheduler",
            lambda it: as_this_user(it, ["python", "-c", INSIDE.read_text(encoding="utf-8"), "describe"], {}),
            "It must have Airflow installed, and an entry point that runs `python` as any user of group 0.",
        )
    )
    _check_version(project, services["scheduler"]["image"], held["version"])
    said = ask("warehouse", lambda it: extended(it, ["postgres", "--version"], {}), "It must hold Postgres.")
    postgres_version = said.split()[2]
    if int(postgres_version.partition(".")[0]) < OLDEST_POSTGRES:
        raise InputError(f"{services['warehouse']['image']} holds {said}. Use version {OLDEST_POSTGRES} or later.")
    return Images(
        python=Path(held["python"]),
        airflow_version=held["version"],
        postgres=Path(),  # on the image's PATH
        postgres_version=postgres_version,
        toxiproxy=Path("/toxiproxy"),
        redis=Path("redis-server") if celery else None,
        notices=_notices(project, services["scheduler"]["image"]),
        definition=definition,
        ids=ids,
        paths=held["paths"],
    )


def _pulled(image: str, say: Say) -> str:
    """Its id."""
    from docker.errors import ImageNotFound

    with engine_errors(f"look for {image}"):
        try:
            return str(engine().images.get(image).id)
        except ImageNotFound:
            say(f"Pulling {image} (once)")
        failure = f"{image} is not on this machine, and could not be pulled. Build it, log in, or correct its name"
        output_of(["docker", "pull", "--quiet", image], failure)
        return str(engine().images.get(image).id)


def _last_line(definition: Definition, image_id: str, described: Service, remedy: str) -> str:
    """Of what the container prints. It is asked once."""

    def ask(folder: Path) -> None:
        with scratch_folder() as scratch:
            containers = Containers(scratch, definition)
            done = containers.run(described)
            containers.close()
        if done.returncode or not done.stdout.strip():
            said = "\n".join(done.stderr.strip().splitlines()[-10:])
            raise StackError(f"{described['image']} is not an image that can be used. {remedy}\n{said}")
        (folder / "answer").write_text(done.stdout.strip().splitlines()[-1], encoding="utf-8")

    key = hashlib.sha256(repr((image_id, described)).encode()).hexdigest()[:12]
    return (cached(f"image-{key}", ask) / "answer").read_text(encoding="utf-8")


def _check_version(project: Project, image: str, held: str) -> None:
    """Or `compare --from 3.0 --to 3.1` would compare one image with itself, and find nothing."""
    resolve_version(held.partition("+")[0])  # refuses one that is too old
    asked = project.airflow.version.removeprefix("v")
    if "version" in project.airflow.model_fields_set and not f"{held}.".replace("+", ".").startswith(f"{asked}."):
        raise InputError(
            f"Airflow {asked} was asked for, but {image} holds {held}. Leave the version out, or name another image. "
            "To compare two images, give each a chaos.yaml, and use --from-config and --to-config."
        )


def _notices(project: Project, image: str) -> tuple[str, ...]:
    notices = []
    if project.airflow.requirements and not project.compose.image:
        notices.append(
            f"{project.airflow.requirements.name} is not installed in {image}. If the DAGs need it, "
            "build an image that has it, and name that under `compose.image`."
        )
    if project.chosen_proxy == "built-in":
        notices.append("Under Compose the proxy is always Toxiproxy, so the choice of built-in has no effect.")
    return tuple(notices)
