import json
import os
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
