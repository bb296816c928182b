from airflow_chaos.stack import timers


def test_the_users_own_timers_shrink_by_the_same_factor_as_the_defaults():
    production = timers.production((3, 1), {"scheduler.task_instance_heartbeat_timeout": "900"})
    short = timers.shortened(production, 10)
    assert short["scheduler.task_instance_heartbeat_timeout"] == "90"
    assert short["scheduler.orphaned_tasks_check_interval"] == "30"
    assert short["scheduler.scheduler_heartbeat_sec"] == "0.5"
    assert timers.slowest_detection(production) == 900


def test_a_setting_that_airflow_reads_as_a_whole_number_stays_one():
    short = timers.shortened(timers.production((2, 11), {"scheduler.scheduler_health_check_threshold": "45"}), 10)
    assert short["scheduler.scheduler_health_check_threshold"] == "5"
