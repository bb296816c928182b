"""DAGs name files by Airflow's home in the image that they are deployed in: the official one, or Astro's."""

from __future__ import annotations

import re

IMAGE_HOME = r"(?<![\w./-])(/opt/airflow|/usr/local/airflow)(?![\w.-])"


def moved_to(home: str, text: str) -> str:
    return re.sub(IMAGE_HOME, lambda _: home, text)
