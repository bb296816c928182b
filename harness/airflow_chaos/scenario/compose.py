"""`compose` in chaos.yaml."""

from typing import Annotated

from pydantic import Field

from airflow_chaos.scenario.paths import File
from airflow_chaos.scenario.values import Written, matching


class ComposeSettings(Written):
    image: Annotated[str, matching(r"[A-Za-z0-9][\w./:@-]*", "an image's name, such as my-airflow:1.4")] | None = Field(
        None, description="Your own Airflow image. By default the official one of `airflow.version`."
    )
    override: File | None = Field(None, description="A Compose file that is merged over docker-compose.yaml.")
