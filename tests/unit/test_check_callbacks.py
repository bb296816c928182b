"""The failure callback of a task whose last try was killed."""

import pytest
from support.histories import KILL, Script, codes

from airflow_chaos.scenario.vocabulary import EXPLORED


@pytest.mark.parametrize(("tags", "expected"), [((), ["callback-count"]), ((EXPLORED,), [])])
def test_its_absence_is_a_finding_except_in_explored_cuts(tags, expected):
    script = Script({"load": {"callbacks": {"failure": 1}}}, faults=[KILL], expect={"run": "failed"}, tags=tags)
    result = script.begin().land().heal().end("failed", "died").judge("failed")
    assert codes(result) == expected
    assert all("last try died" in finding.message for finding in result.findings)
