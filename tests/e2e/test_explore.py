"""`init` and `explore` on the corpus, where each unsafe DAG has a repaired twin."""

import shutil

import pytest
from corpus.reading import initialized, of_dag, outcome, twins
from support.command import chaos

DEFECTS = {
    "swallowed": "missing-rows",
    "swallowed_read": "missing-rows",
    "swallowed_later": "missing-rows",
    "keyed": "poisoned-retry",
    "batched": "missing-rows",
    "watermark": "missing-rows",
    "variable": "missing-rows",
    "increment": "changed-rows",
    "copied": "duplicate-rows",
    "function": "duplicate-rows",
    "procedure": "duplicate-rows",
    "unlogged": "missing-rows",
    "mapped": "duplicate-rows",
    "operator": "duplicate-rows",
    "alchemy": "duplicate-rows",
    "dataframe": "duplicate-rows",
    "env_dsn": "duplicate-rows",
    "hard_coded": "duplicate-rows",
    "psql": "duplicate-rows",
}
QUICK = ("swallowed", "keyed", "batched", "watermark", "increment", "psql")
PAIRS = [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in DEFECTS]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = initialized("pairs", tmp_path_factory.mktemp("corpus"))
    started = chaos("up", cwd=project)
    assert started.code == 0, started.text
    yield project
    chaos("down", cwd=project)


@pytest.fixture(scope="module")
def explored(project, request, tmp_path_factory):
    """One command for all the pairs that the selected tests are about."""
    parameters = [item.callspec.params for item in request.session.items if hasattr(item, "callspec")]
    names = {*QUICK, *(each["pair"] for each in parameters if each.get("pair") in DEFECTS)}
    return chaos("explore", *twins(sorted(names)), cwd=project, out=tmp_path_factory.mktemp("explored"))


@pytest.fixture(scope="module")
def replayed(project, explored, tmp_path_factory):
    """Each saved finding, on its DAG and on the twin."""
    folder = shutil.copytree(explored.out / "findings", tmp_path_factory.mktemp("saved") / "findings")
    for saved in list(folder.iterdir()):
        saved.with_suffix(".repaired.yaml").write_text(saved.read_text().replace("_unsafe", "_repaired"))
    (folder / "fewer-commits.yaml").write_text(
        "dag: batched_repaired\nfaults: [{drop: warehouse, at: {task: load, point: after_commit, nth: 3, "
        "or_nearest: true}}]"
    )
    return chaos("run", folder, cwd=project, out=tmp_path_factory.mktemp("replayed"))


@pytest.mark.parametrize("pair", PAIRS)
def test_the_defect_is_found_and_its_twin_passes(explored, pair):
    assert explored.code == 1, explored.text
    assert outcome(explored, f"{pair}_unsafe") == ({"fail"}, {DEFECTS[pair]}), explored.text
    assert outcome(explored, f"{pair}_repaired") == (set(), set()), explored.text


@pytest.mark.parametrize("pair", PAIRS)
def test_a_saved_finding_fails_until_the_dag_is_repaired(replayed, pair):
    assert outcome(replayed, f"{pair}_unsafe") == ({"fail"}, {DEFECTS[pair]}), replayed.text
    assert outcome(replayed, f"{pair}_repaired") == (set(), set()), replayed.text


def test_a_finding_says_what_happened_and_how_to_repair_it(explored):
    scenario = explored.scenarios["watermark_unsafe: drop warehouse at after_commit of load"]
    (finding,) = scenario["findings"]
    assert (finding["task"], finding["subject"], finding["table"]["missing"]) == ("load", "facts", 20)
    assert finding["statement"].startswith("UPDATE totals")
    assert "same transaction" in finding["repair"]
    assert scenario["replay"].endswith("findings/watermark_unsafe-missing-rows.yaml")
    assert set(scenario["ignored_columns"]["facts"]) == {"key", "loaded_at"}


def test_a_red_run_is_only_advice(explored):
    scenario = explored.scenarios["increment_repaired: drop warehouse at connect of load"]
    assert (scenario["verdict"], scenario["run_state"]) == ("pass", "failed")
    assert "red-run" in [advice["code"] for advice in scenario["advice"]]


def test_like_commits_are_sampled_unless_exhaustive(project, explored, tmp_path):
    assert explored.results["cuts"]["batched_unsafe"] == {"found": 16, "tried": 12}
    done = chaos("explore", "batched_unsafe", "--exhaustive", "-k", "before_commit #", cwd=project, out=tmp_path)
    assert [scenario["verdict"] for scenario in done.results["scenarios"]] == ["fail"] * 4, done.text


def test_a_baseline_excuses_only_what_it_holds(project, explored, tmp_path):
    arguments = ("explore", "keyed_unsafe", "-k", "clear run", "--baseline")
    known = chaos(*arguments, explored.out / "results.json", cwd=project, out=tmp_path / "known")
    assert (known.code, outcome(known, "keyed_unsafe")) == (0, ({"caught"}, {"poisoned-retry"})), known.text
    other = tmp_path / "other.json"
    other.write_text((explored.out / "results.json").read_text().replace("poisoned-retry", "missing-rows"))
    assert chaos(*arguments, other, cwd=project, out=tmp_path / "new").code == 1


def test_shards_share_the_cuts_and_each_is_repeated(project, explored, tmp_path):
    names = []
    for shard in ("1/2", "2/2"):
        arguments = ("explore", "keyed_repaired", "--shard", shard, "--repeat", 2)
        done = chaos(*arguments, cwd=project, out=tmp_path / shard[0])
        assert done.code == 0, done.text
        names += [scenario["name"] for scenario in of_dag(done, "keyed_repaired")]
    assert sorted(names) == sorted(2 * [scenario["name"] for scenario in of_dag(explored, "keyed_repaired")])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "or give --all"),
        (("keyed_repaired", "-k", "nowhere"), "Nothing is selected"),
        (("keyed_unsave",), "Did you mean 'keyed_unsafe'"),
        (("--all", "--baseline", "chaos.yaml"), "is not from airflow-chaos"),
        (("--all", "--date", "2999-01-01"), "in the future"),
        (("--all", "--conf", "[]"), "not a JSON object"),
    ],
)
def test_bad_usage(project, tmp_path, arguments, message):
    done = chaos("explore", *arguments, cwd=project, out=tmp_path)
    assert (done.code, message in done.text) == (2, True), done.text
