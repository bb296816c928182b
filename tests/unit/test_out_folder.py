import asyncio

from support.results import passed, run_of

from airflow_chaos.report.files import read_results
from airflow_chaos.runner.out_folder import OutFolder
from airflow_chaos.scenario.project import Project


def test_a_result_is_saved_although_no_other_follows_it(tmp_path):
    out = OutFolder(tmp_path, Project(root=tmp_path, dags=tmp_path), run_of())

    def saved():
        return [it.name for it in read_results(tmp_path).scenarios] if (tmp_path / "results.json").exists() else []

    async def add_one_by_one():
        async with asyncio.timeout(60):
            for place, name in enumerate(("first", "second")):
                out.add(place, passed(name))
                while name not in saved():
                    await asyncio.sleep(0.01)

    asyncio.run(add_one_by_one())
    assert (saved(), read_results(tmp_path).interrupted) == (["first", "second"], True)
