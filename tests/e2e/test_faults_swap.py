"""After a fault in `cluster swap`, the cluster is whole or says how to mend it, and the same command does."""

import pytest

from tests import faults
from tests.faults import Stage

pytestmark = pytest.mark.slow

STAGES = {
    "replacement": Stage("CreateReplaceRootVolumeTask", 2),  # the first node has its task already
    "rewiring": Stage("CreateTags", words="disk_gib"),  # the new disks are on, and know nothing of each other
}
# A swap that AWS fails part-way exits 3, and a task's token lets its call be repeated.
EXITS = faults.EXITS | {"expired": [3], "lost-reply": [0]}
MENDING = "`bakery cluster swap train --image IMAGE` mends it"


@pytest.mark.parametrize("fault", EXITS)
@pytest.mark.parametrize("stage", STAGES)
def test_a_fault_in_a_swap(site, tiny, stage, fault):
    other = site.copies(tiny, faults.new_name(), [1])[1]
    arguments = ["cluster", "swap", "train", "--image", other]
    with faults.users_cluster(site, "train", "tiny", nodes=2) as cluster:
        before = cluster.listed()
        done = faults.run(site, arguments, STAGES[stage], fault)
        faults.sweep_if_needed(site, fault)
        faults.require_fitting_end(done, fault, EXITS)
        if done.returncode:
            assert MENDING in site.run("cluster", "exec", "train", "--", "true", code=1).stderr
            site.run(*arguments)
        cluster.require_whole(other, has_its_files=False)
        after = cluster.listed()
        assert (after["nodes"], after["expires"]) == (before["nodes"], before["expires"])
    assert done.returncode == 0 or fault == "sigkill" or MENDING in done.stderr
