import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from airflow_chaos.agent import variables


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("/opt/airflow/data", "/the/copy/data"),
        ('{"folder": "/usr/local/airflow"}', '{"folder": "/the/copy"}'),
        ("/opt/airflow-data", "/opt/airflow-data"),
    ],
)
def test_an_images_home_in_a_variable_means_the_copy(tmp_path, monkeypatch, given, read):
    (tmp_path / "seeds").write_text(json.dumps({"folder": given}))
    monkeypatch.setenv(variables.SEEDS, str(tmp_path / "seeds"))
    monkeypatch.setenv("AIRFLOW_HOME", "/the/copy")
    sdk = SimpleNamespace(
        _get_variable=lambda key: os.environ[f"AIRFLOW_VAR_{key.upper()}"], _set_variable=print, _delete_variable=print
    )
    variables.patch_sdk(sdk)
    assert sdk._get_variable("folder") == read


def test_one_threads_reading_does_not_hide_a_variable_from_another(tmp_path, monkeypatch):
    (tmp_path / "seeds").write_text('{"region": "eu"}')
    monkeypatch.setenv(variables.SEEDS, str(tmp_path / "seeds"))
    monkeypatch.setenv("AIRFLOW_HOME", "/the/copy")
    overlapping, first_done, second = threading.Event(), threading.Event(), []

    def look_up(key, is_first):
        if is_first:
            second.append(pool.submit(sdk._get_variable, key, False))
            overlapping.wait(0.2)
        else:
            overlapping.set()
            first_done.wait(30)
        return os.environ.get("AIRFLOW_VAR_REGION")

    sdk = SimpleNamespace(_get_variable=look_up, _set_variable=print, _delete_variable=print)
    variables.patch_sdk(sdk)
    with ThreadPoolExecutor(1) as pool:
        first = sdk._get_variable("region", True)
        first_done.set()
    assert (first, second[0].result(), os.environ.get("AIRFLOW_VAR_REGION")) == ("eu", "eu", None)


def test_airflow_2s_update_takes_serialize_json_third(monkeypatch):
    stored = {}
    monkeypatch.setattr(variables.execution, "in_task", lambda: True)
    monkeypatch.setattr(variables.channel, "ask", lambda op, key, value: stored.update({key: json.loads(value)}))
    model = SimpleNamespace(**dict.fromkeys(("get_variable_from_secrets", "_set", "set", "update", "delete"), print))
    variables.patch_model(SimpleNamespace(Variable=model))
    model.update("mark", {"day": 1}, True)
    assert stored == {"mark": {"day": 1}}
