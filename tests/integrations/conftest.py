import os
import subprocess
import sys

import pytest


@pytest.fixture
def two_processes(tmp_path):
    """Runs a test file's `as_rank(folder)` in two processes that have joined one group."""
    if sys.platform != "linux":
        pytest.skip("names Linux's loopback interface")

    def run(file):
        # Forked after the imports, which take longer than the training.
        code = f"""
import os, runpy, pathlib, torch
work, folder = runpy.run_path({file!r})["as_rank"], pathlib.Path({str(tmp_path)!r})
child = os.fork()
rank = str(int(not child))
os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE="2", LOCAL_WORLD_SIZE="2", GROUP_RANK="0")
patience = __import__("datetime").timedelta(minutes=3)
torch.distributed.init_process_group("gloo", (folder / "meeting").as_uri(), patience, 2, int(rank))
work(folder)
torch.distributed.barrier()
os._exit(child and os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
        local = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "OMP_NUM_THREADS": "1"}
        subprocess.run([sys.executable, "-c", code], env=os.environ | local, check=True, timeout=600, cwd=tmp_path)

    return run
