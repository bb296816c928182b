from airflow_chaos.checks.lost_tries import check_listed_tries
from airflow_chaos.history import CodeStarted, History, TriesListed, Try

FIRST, SECOND, THIRD = (Try(task="load", number=number) for number in (1, 2, 3))


def findings(*listed):
    ran = [CodeStarted(of=FIRST), CodeStarted(of=SECOND), CodeStarted(of=Try(task="other", number=7))]
    return list(check_listed_tries(History([*ran, TriesListed(of=FIRST, numbers=listed), CodeStarted(of=THIRD)])))


def test_a_try_that_ran_but_is_not_listed_is_found():
    (finding,) = findings(2)
    assert (finding.code, finding.task, finding.try_number) == ("unexpected-state", "load", 1)


def test_other_tasks_and_later_tries_need_not_be_listed():
    assert findings(1, 2) == []
