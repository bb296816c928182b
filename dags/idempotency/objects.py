"""Airflow DAGs that upload a day's orders to S3. The first two leave duplicates.

They speak S3's REST API, unsigned, so that the examples install no AWS library. boto3 and S3Hook are tested alike.
"""

import os
import re
from uuid import uuid4

import requests
from idempotency.steps import as_csv, one_step


def s3(method, key, **options):
    reply = requests.request(method, f"{os.environ['AWS_ENDPOINT_URL']}/orders/{key}", timeout=60, **options)
    reply.raise_for_status()
    return reply


@one_step("upload_with_random_key", "upload")
def with_random_key(ds):
    s3("PUT", f"day={ds}/{uuid4()}.csv", data=as_csv(ds))


@one_step("upload_with_key_per_try", "upload")
def with_key_per_try(ds, ti):
    s3("PUT", f"day={ds}/orders-try{ti.try_number}.csv", data=as_csv(ds))


@one_step("upload_by_staging", "upload")
def by_staging(ds, run_id):
    staging = f"staging/{run_id}.csv"
    s3("PUT", staging, data=as_csv(ds))
    s3("PUT", f"day={ds}/orders.csv", headers={"x-amz-copy-source": f"orders/{staging}"})
    s3("DELETE", staging)


@one_step("upload_in_parts", "upload")
def in_parts(ds):
    """The object is right, but a try that dies leaves parts that S3 bills for."""
    key = f"day={ds}/orders.csv"
    upload = {"uploadId": re.search("<UploadId>(.+)</UploadId>", s3("POST", f"{key}?uploads").text)[1]}
    tag = s3("PUT", key, params=upload | {"partNumber": 1}, data=as_csv(ds)).headers["ETag"]
    part = f"<Part><PartNumber>1</PartNumber><ETag>{tag}</ETag></Part>"
    s3("POST", key, params=upload, data=f"<CompleteMultipartUpload>{part}</CompleteMultipartUpload>")
