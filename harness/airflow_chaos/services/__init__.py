"""HTTP and S3 services that record what they are asked to do."""

from airflow_chaos.scenario.project import Service
from airflow_chaos.services.http_service import HttpService
from airflow_chaos.services.recording import Lane, RecordingService
from airflow_chaos.services.s3_backend import S3Backend
from airflow_chaos.services.s3_service import S3Service

__all__ = ["HttpService", "Lane", "RecordingService", "S3Backend", "S3Service", "make_service"]


def make_service(name: str, settings: Service, lane: Lane, s3: S3Backend) -> RecordingService:
    return HttpService(name, settings, lane) if settings.kind == "http" else S3Service(name, settings, lane, s3)
