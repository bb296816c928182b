"""Each fault at each point, through Toxiproxy and through the built-in cuts. The two harnesses run side by side."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.command import chaos, codes
from support.loads import fault, write_project

DOUBLED = ["duplicate-rows"]
CASES = {}  # name: the scenario, the tries of `load`, and the findings


def case(name, dag, faults, tries, found=()):
    CASES[name] = ({"dag": dag, "faults": faults}, tries, list(found))


def at_every_point(kind, duration):
    for dag, point in [
        ("simple", "start"),
        ("extended", "connect"),
        ("simple", "before_commit"),
        ("autocommit", "before_commit"),
        ("copy", "mid_copy"),
    ]:
        case(f"{kind} {dag} {point}", dag, [fault(kind, point, duration)], 2)
    for dag in ("simple", "extended", "autocommit"):
        case(f"{kind} {dag} after_commit", dag, [fault(kind, "after_commit", duration)], 2, DOUBLED)


at_every_point("drop", "1m")
at_every_point("reset", "1m")
at_every_point("hang", "3s")
case("drop with no duration", "simple", [fault("drop", "start")], 2)
case("drop at first contact", "simple", [{"drop": "warehouse", "for": "6m"}], 3)
ON_BOTH = list(CASES)

for kind in ("restart", "kill"):
    case(f"{kind} before_commit", "extended", [fault(kind, "before_commit", "1m")], 2)
    case(f"{kind} mid_copy", "copy", [fault(kind, "mid_copy")], 2)
    case(f"{kind} after_commit", "simple", [fault(kind, "after_commit", "7m")], 3, DOUBLED)
case("pause", "simple", [fault("pause", "after_commit", "1s")], 1)
case("latency", "simple", [fault("latency", "before_commit", "1m", delay="1s")], 1)
case("throttle", "copy", [fault("throttle", "mid_copy", "1m", rate=10_000)], 1)
case("truncate", "simple", [fault("truncate", "after_commit", "1m")], 2, DOUBLED)
for point, found in [("start", []), ("before_commit", []), ("after_commit", DOUBLED), ("end", DOUBLED)]:
    case(f"kill task {point}", "extended", [fault("kill", point, target="task")], 2, found)
case("pause task", "simple", [fault("pause", "before_commit", "1s", target="task")], 1)
case("clear", "simple", [{"clear": {"task": "load"}}], 2, DOUBLED)
case("first commit", "two_commits", [fault("drop", "after_commit")], 2)
case("nth commit", "two_commits", [fault("drop", "after_commit", at={"nth": 2})], 2, DOUBLED)
case("by statement", "two_commits", [fault("drop", "after_commit", at={"statement": "into audit"})], 2, DOUBLED)
case("several", "simple", [fault("drop", "connect"), fault("restart", "after_commit", at={"try": 2})], 3, DOUBLED)
case("nested outages", "simple", [fault("drop", "start", "1m"), fault("drop", "start", "6m")], 3)
case("delayed", "simple", [fault("drop", "start", "1m"), fault("kill", "start", "2m", at={"after": "4m"})], 3)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    def run(proxy, names, folder):
        write_project(folder, {name: CASES[name][0] for name in names}, f"proxy: {proxy}\n")
        return chaos("run", "--jobs", 4, cwd=folder, out=folder / "out")

    with ThreadPoolExecutor() as pool:
        started = {
            proxy: pool.submit(run, proxy, names, tmp_path_factory.mktemp(proxy))
            for proxy, names in [("toxiproxy", CASES), ("built-in", ON_BOTH)]
        }
    return {proxy: future.result() for proxy, future in started.items()}


@pytest.mark.parametrize(
    ("proxy", "name"), [("toxiproxy", name) for name in CASES] + [("built-in", name) for name in ON_BOTH]
)
def test_the_fault_lands_where_it_was_aimed(runs, proxy, name):
    assert runs[proxy].results["proxy"] == proxy
    scenario, (_, tries, found) = runs[proxy].scenarios[name], CASES[name]
    assert scenario["verdict"] == ("fail" if found else "pass"), scenario
    assert (scenario["run_state"], scenario["tasks"]["load"]["tries"], codes(scenario)) == ("success", tries, found)


def first_try(run, name):
    history = run.history(name)
    return [next(event for event in history if event["type"] == kind) for kind in ("code_started", "code_ended")]


@pytest.mark.parametrize("proxy", ["toxiproxy", "built-in"])
def test_a_drop_refuses_new_connections(runs, proxy):
    assert "Connection refused" in first_try(runs[proxy], "drop simple start")[1]["error"]


@pytest.mark.parametrize(
    ("proxy", "name", "seconds"),
    [
        ("toxiproxy", "hang simple after_commit", 3),
        ("built-in", "hang simple after_commit", 3),
        ("toxiproxy", "pause", 1),
        ("toxiproxy", "pause task", 1),
        ("toxiproxy", "latency", 1),
        ("toxiproxy", "throttle", 1),
    ],
)
def test_a_slow_fault_holds_the_task_up(runs, proxy, name, seconds):
    began, ended = first_try(runs[proxy], name)
    assert ended["t"] - began["t"] >= seconds


def test_a_failure_is_explained_with_rows_and_a_replay(runs):
    run = runs["toxiproxy"]
    assert run.code == 1
    assert "`rows` holds 100 rows where a clean run leaves 50" in run.text
    assert "airflow-chaos run scenarios/" in run.text
