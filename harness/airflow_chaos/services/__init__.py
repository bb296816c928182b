"""HTTP and S3 services that record what they are asked to do."""

from collections.abc import Callable, Mapping

from airflow_chaos.gate import Gate
from airflow_chaos.history import Try
from airflow_chaos.scenario.project import Service
from airflow_chaos.services.http_service import HttpService
from airflow_chaos.services.recording import Lane, RecordingService
from airflow_chaos.services.s3_backend import S3Backend
from airflow_chaos.services.s3_service import S3Service

__all__ = ["HttpService", "RecordingService", "S3Backend", "S3Service", "make_service"]


def make_service(
    name: str,
    settings: Service,
    gate: Gate,
    identify: Callable[[str | None], Try | None],
    in_callback: Callable[[Try], bool],
    aliases: Mapping[str, str],
    s3: S3Backend | None,
) -> RecordingService:
    lane = Lane(gate, identify, in_callback, aliases)
    if settings.kind == "http":
        return HttpService(name, settings, lane)
    assert s3 is not None, "an S3 service needs a backend"
    return S3Service(name, settings, lane, s3)
