"""Agreement with Chameleon on StarPU on SimGrid."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

agreement = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "agreement.py"))
REFERENCE = agreement["load_reference"]()


def test_the_whole_table_meets_its_targets():
    table = agreement["compare"](REFERENCE)
    assert table.same_tasks.all()
    figures = agreement["figures"](table)
    for name, target in agreement["TARGETS"].items():
        assert figures[name] <= target
    assert table.bytes_error.abs().median() <= 5


def test_the_committed_figures_are_the_published_ones(shared_data):
    published = pd.read_csv(shared_data / "reference" / "chameleon-simgrid.csv", index_col="id")
    for column in ("makespan_s", "tasks", "n", "nb", "cpus", "gpus", "scheduler", "platform"):
        assert REFERENCE[column].tolist() == published[column].tolist()


@pytest.mark.parametrize("case", [15, 93, 97, 226, 245])
def test_whole_schedules_are_reproduced(shared_data, case):
    theirs = pd.read_csv(shared_data / "reference" / "schedules" / f"{case}.csv")
    result = agreement["simulate"](REFERENCE.loc[case])
    workers = [worker.name for worker in result.platform._machine().workers]
    assert result.tasks.worker.map(workers.index).tolist() == theirs.worker.tolist()
    assert (result.tasks.taken * 1e6).tolist() == pytest.approx(theirs.pop_us.tolist(), abs=400)
