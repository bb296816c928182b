import asyncio
import contextlib
import http.client
import json
import socket
import threading

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from airflow_chaos.errors import StackError
from airflow_chaos.gate import Release
from airflow_chaos.history import Try
from airflow_chaos.scenario.project import Route, Service
from airflow_chaos.services import Lane as ServiceLane
from airflow_chaos.services import S3Backend, make_service
from airflow_chaos.stack.processes import Process

FIRST, SECOND = Try(task="load"), Try(task="load", number=2)


class Lane:
    """A service, the gate that it reports to, and a client."""

    def __init__(self, wait, backend, settings):
        self.wait, self.hits, self.events, self.contacts = wait, [], [], []
        self.faults, self.in_callback = {}, False
        self.tries = {"first": FIRST, "second": SECOND}
        aliases = {"run:1": "<run>", "run:12": "<run>"}
        self.errors = []
        lane = ServiceLane(self, self.tries.get, lambda _: self.in_callback, aliases, self.errors.append)
        self.service = make_service("api", settings, lane, backend)
        self.port = wait(self.service.start())

    def wants(self, target, point, by):
        return True

    async def reached(self, hit):
        self.hits.append((hit.point, hit.statement))
        return self.faults.pop(hit.point, lambda: None)() or Release.PASS

    def contacted(self, target, by):
        self.contacts.append(by)

    def record(self, event):
        self.events.append(event)

    @property
    def effects(self):
        return [event.took_effect for event in self.events]

    def connect(self, password="first"):
        client = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        client.connect()
        if password:
            client.send(f"CHAOS {password}\r\n".encode())
        return client

    def call(self, method, path, body=None, headers=(), password="first"):
        with contextlib.closing(self.connect(password)) as client:
            client.request(method, path, json.dumps(body) if isinstance(body, dict) else body, dict(headers))
            reply = client.getresponse()
            return reply.status, json.loads(reply.read() or "null")

    def s3(self):
        fields = self.service.connection(self.port, "first")
        keys = {"aws_access_key_id": fields["login"], "aws_secret_access_key": fields["password"]}
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        return boto3.client("s3", **keys, **fields["extra"], config=config)


@pytest.fixture(scope="module")
def wait():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield lambda work: asyncio.run_coroutine_threadsafe(work, loop).result(300)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(scope="module")
def backend(tmp_path_factory, wait):
    processes = []

    def spawn(name, argv):
        processes.append(Process.spawn(name, argv, tmp_path_factory.mktemp("moto") / "log", env={}))
        return processes[-1]

    yield S3Backend(spawn)
    for process in processes:
        process.kill_family()
        wait(process.ended())


@pytest.fixture
def start(wait, backend):
    lanes = []

    def start(backend=backend, **settings):
        lanes.append(Lane(wait, backend, Service(**settings)))
        return lanes[-1]

    yield start
    for lane in lanes:
        wait(lane.service.close())


def test_the_store_lets_a_dag_check_by_key_and_then_create(start):
    lane = start()
    assert lane.call("GET", "/v1/things?key=run%3A1") == (200, [])
    assert lane.call("GET", "/v1/things/2026-03-02")[0] == 404
    thing = {"id": 1, "key": "run:1", "size": 2}
    assert lane.call("POST", "/v1/things", {"key": "run:1", "size": 2}) == (201, thing)
    assert lane.call("GET", "/v1/things?key=run%3A1&size=2&limit=5") == (200, [thing])
    assert lane.call("GET", "/v1/things?key=other") == lane.call("GET", "/v1/things?page=2") == (200, [])
    assert lane.call("GET", "/v1/things/1") == (200, thing)
    assert lane.call("GET", "/v1/things/other")[0] == 404
    assert lane.effects.count(True) == 1


@pytest.mark.parametrize("routes", [(), (Route(body="{}"),)])
def test_a_put_or_delete_that_changes_nothing_takes_no_effect(start, routes):
    lane = start(routes=routes)
    for method, body in [("PUT", {"a": 1}), ("PUT", {"a": 1}), ("PUT", {"a": 2}), ("DELETE", None), ("DELETE", None)]:
        assert lane.call(method, "/things/x", body)[0] < 300
    assert lane.effects == [True, False, True, True, False]
    assert len([point for point, _ in lane.hits if point != "connect"]) == 6


def test_an_idempotency_key_replays_the_first_reply(start):
    lane = start()
    replies = [lane.call("POST", "/things", {}, {"Idempotency-Key": key}) for key in "aab"]
    assert [body["id"] for _, body in replies] == [1, 1, 2]
    assert lane.effects == [True, False, True]


def test_fingerprints_ignore_only_what_differs_between_tries_and_runs(start):
    lane = start()
    lane.call("POST", "/runs/run%3A1?key=first", {"run": "run:1", "n": 1})
    lane.call("POST", "/runs/run:12?key=second", {"n": 1, "run": "run:12"}, {"Trace": "x"}, "second")
    lane.call("POST", "/runs/run:1?key=first", {"run": "run:1", "n": 2})
    first, second, other = lane.events
    assert (first.of, second.of, second.path) == (FIRST, SECOND, "/runs/<run>")
    assert first.fingerprint == second.fingerprint != other.fingerprint


def test_routes_reply_and_mark_their_requests(start):
    routes = [
        Route(method="POST", path="/search", body="[1]", read_only=True),
        Route(path="/pings/*", at_least_once=True),
        Route(path="/taken", status=409),
    ]
    lane = start(routes=routes)
    assert lane.call("POST", "/search") == (200, [1])
    assert [lane.call("POST", path)[0] for path in ("/pings/a", "/taken", "/alerts")] == [201, 409, 201]
    lane.in_callback = True
    lane.call("POST", "/alerts")
    assert lane.effects == [False, True, False, True, True]
    assert [event.exempt for event in lane.events] == [False, True, False, False, True]


@pytest.mark.parametrize(("point", "made"), [("connect", 0), ("before_request", 0), ("after_request", 1)])
def test_a_cut_loses_the_request_or_only_its_reply(start, point, made):
    lane = start()
    lane.faults[point] = lambda: Release.CLOSE
    with pytest.raises(ConnectionError):
        lane.call("POST", "/things", {})
    assert lane.hits[-1] == (point, "" if point == "connect" else "POST /things")
    assert len(lane.call("GET", "/things")[1]) == lane.effects.count(True) == made


def test_a_muted_connection_stays_open_and_silent(start):
    lane, muted = start(), threading.Event()
    lane.faults["after_request"] = lambda: muted.set() or Release.MUTE
    with contextlib.closing(lane.connect("second")) as client:
        client.request("POST", "/things")
        assert muted.wait(60)
        assert len(lane.call("GET", "/things")[1]) == 1
        assert SECOND in lane.service.connected()
        client.sock.shutdown(socket.SHUT_WR)
        assert client.sock.recv(1) == b""


@pytest.mark.parametrize(("point", "effects"), [("before_request", [False, False]), ("after_request", [True, False])])
def test_an_error_fault_answers_in_place_of_the_service(start, point, effects):
    lane = start()
    lane.faults[point] = lambda: setattr(lane.service, "error_status", 429)
    assert [lane.call("POST", "/things", {})[0] for _ in range(2)] == [429, 429]
    assert lane.effects == effects
    assert lane.contacts == [FIRST] * 4  # each connection, and each error


def test_without_a_greeting_the_caller_is_known_by_token_or_by_being_alone(start):
    lane = start()
    assert lane.call("POST", "/things", password=None)[0] == 400
    lane.call("POST", "/things", headers={"Authorization": "Bearer second"}, password=None)
    lane.tries[None] = FIRST
    lane.call("POST", "/things", headers={"Authorization": "Bearer unknown"}, password=None)
    assert [event.of for event in lane.events] == [SECOND, FIRST]


def test_upstream_fronts_a_stub(start):
    stub = start(routes=[Route(path="/base/down", status=500)])
    stub.tries[None] = FIRST
    lane = start(upstream=f"http://127.0.0.1:{stub.port}/base", routes=[Route(path="/search", read_only=True)])
    assert lane.call("POST", "/things", {"a": 1}) == (201, {"id": 1, "a": 1})
    assert [lane.call("POST", path)[0] for path in ("/down", "/search")] == [500, 201]
    assert lane.effects == [True, False, False]


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_lanes_share_bucket_names_but_not_objects(start, tmp_path):
    one, other = start(kind="s3", buckets=["lake"]), start(kind="s3", buckets=["lake"])
    s3 = one.s3()
    s3.put_object(Bucket="lake", Key="staging/a b+c", Body=b"rows")
    s3.copy_object(Bucket="lake", Key="final/a", CopySource="lake/staging/a b+c")
    s3.create_bucket(Bucket="lake")
    s3.create_bucket(Bucket="own")
    assert s3.head_object(Bucket="lake", Key="final/a")["ContentLength"] == 4
    with pytest.raises(ClientError, match="NoSuchBucket"):
        other.s3().list_objects_v2(Bucket="own")
    folders = one.wait(one.service.download(tmp_path / "one"))
    assert list(folders) == ["s3://lake", "s3://own"]
    assert files(folders["s3://lake"]) == {"staging/a b+c": b"rows", "final/a": b"rows"}
    assert files(other.wait(other.service.download(tmp_path / "other"))["s3://lake"]) == {}
    assert ("after_request", "PUT /lake/final/a") in one.hits
    assert all(event.exempt and event.of == FIRST for event in one.events)


def test_multipart_uploads_complete_or_are_reported(start, tmp_path):
    lane, content = start(kind="s3", buckets=["lake"]), bytes(range(256)) * 40_000
    (tmp_path / "large").write_bytes(content)
    s3 = lane.s3()
    s3.upload_file(tmp_path / "large", "lake", "large")
    s3.create_multipart_upload(Bucket="lake", Key="run:1/left")
    assert "-" in s3.head_object(Bucket="lake", Key="large")["ETag"]  # the mark of a multipart object
    assert files(lane.wait(lane.service.download(tmp_path))["s3://lake"]) == {"large": content}
    assert lane.wait(lane.service.abandoned_uploads()) == ("s3://lake/<run>/left",)
    lane.service.error_status = 503
    with pytest.raises(ClientError, match="SlowDown"):
        s3.list_buckets()


def test_any_key_is_downloaded_inside_its_folder(start, tmp_path):
    lane = start(kind="s3", buckets=["lake"])
    keys = ["../../up", "/rooted", "a", "a/b", "a//b", "é" * 300, "100%25 ?#&<"]
    s3 = lane.s3()
    for key in keys:
        s3.put_object(Bucket="lake", Key=key, Body=key.encode())
    s3.put_object(Bucket="lake", Key="folder/")
    folder = lane.wait(lane.service.download(tmp_path / "deep/down"))["s3://lake"]
    assert sorted(files(folder).values()) == sorted(files(tmp_path).values()) == sorted(map(str.encode, keys))


def test_a_bucket_that_cannot_be_made_spoils_the_scenario(start):
    lane = start(kind="s3", buckets=["x"])
    with pytest.raises(ClientError):
        lane.s3().list_buckets()
    with pytest.raises(StackError, match=r"(?s)PUT /x .*InvalidBucketName"):
        raise lane.errors[0]


def test_s3_that_nobody_calls_needs_no_moto(start, tmp_path):
    spawned = []
    lane = start(S3Backend(lambda *arguments: spawned.append(arguments)), kind="s3", buckets=["lake"])
    assert lane.wait(lane.service.download(tmp_path)) == {}
    assert lane.wait(lane.service.abandoned_uploads()) == ()
    assert spawned == []
