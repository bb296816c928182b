import sys
from pathlib import Path

import pytest
from support import results as made

from airflow_chaos.report.terminal import Terminal
from airflow_chaos.results import Finding


@pytest.fixture
def show(capsys, monkeypatch):
    def show(results, on_terminal=False):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: on_terminal)
        for name, value in {"TERM": "xterm", "COLUMNS": "60", "FORCE_COLOR": "1"}.items():
            monkeypatch.setenv(name, value)
        with Terminal() as terminal:
            terminal.expect(len(results.scenarios))
            for notice in results.notices:
                terminal.say(notice)
                terminal.notice(notice)
            for scenario in results.scenarios:
                terminal.began(scenario.name)
                terminal.ended(scenario)
            terminal.summary(results, Path("out"))
        return capsys.readouterr().out

    return show


def test_a_pipe_gets_a_line_for_each_scenario_and_each_defect_once(show):
    text = show(made.mixed())
    lines = text.splitlines()
    assert "\x1b" not in text
    assert [line.split()[0].lower() for line in lines[:7]] == [one.verdict for one in made.mixed().scenarios]
    assert text.count("FAIL orders_insert: load wrote duplicate rows to orders, and the run was green") == 1
    assert text.count("orders.loaded_at") == text.count("no retries") == 1
    for fact in "customer 1", "Repair: Give", "Replay: airflow-chaos run", "never landed", "Tried 12 of 40 cuts":
        assert fact in text
    assert lines[-2:] == [
        "7 scenarios: 3 failed, 1 inconclusive, 1 caught, 1 passed, 1 skipped in 24s",
        "Report: out/report.html",
    ]


def test_a_caught_defect_stands_beside_what_survived_the_same_fault(show):
    text = show(made.run_of(made.caught(), made.passed("its twin"), made.passed("unrelated", faults=())))
    assert "CAUGHT orders_insert: load wrote duplicate rows to orders, and the run was green" in text
    assert "Same fault, no harm: its twin\n" in text


def test_expectations_that_break_together_are_explained_together(show):
    unmet = tuple(Finding(code="expectation", subject=line, message=f"Wrong {line}.") for line in ("tries", "waits"))
    assert "2 expectations were not met [expectation]\n  Wrong tries.\n  Wrong waits.\n" in show(
        made.run_of(made.failed(findings=unmet))
    )


def test_a_failure_with_no_finding_is_explained_by_its_reason(show):
    assert "  It did not occur." in show(made.run_of(made.failed(findings=(), reasons=("It did not occur.",))))


@pytest.mark.parametrize("on_terminal", [False, True])
def test_a_long_command_is_never_wrapped(show, on_terminal):
    command = "airflow-chaos run " + "a/long/path " * 20 + "end"
    assert command in show(made.run_of(made.failed(replay=command)), on_terminal)


@pytest.mark.parametrize("on_terminal", [False, True])
def test_markup_and_escape_sequences_stay_text(show, on_terminal):
    text = show(made.hostile(), on_terminal)
    assert r"[red]x[/b] \x1b[2J\x00\x9b" in text
    assert not any(control in text for control in ("\x1b[2J", "\x00", "\x9b"))
    assert ("1/1 done" in text) == on_terminal


def test_secrets_are_masked(show):
    text = show(made.run_of(made.failed(reasons=("password=hunter2",)), notices=("token=hunter2",)))
    assert "hunter2" not in text
    assert "password=***" in text
