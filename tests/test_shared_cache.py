import subprocess
import sys

import numpy as np

from unswayed.encoders.cache import FeatureCache

WRITER = """
import sys, numpy as np
from unswayed.encoders.cache import FeatureCache
print(flush=True); input()
cache = FeatureCache("shared")
for step in range(40):
    keys = [b"%d" % number for number in range(step * 10 + int(sys.argv[1]), step * 10 + 10)]
    cache.write({key: np.full(500, int(key)) for key in keys})
    assert len(cache.read(keys)) == len(keys)
"""


def test_two_processes_fill_one_cache_at_once():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, start], **pipes) for start in "05"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    assert [writer.communicate() and writer.returncode for writer in writers] == [0, 0]
    held = FeatureCache("shared").read([b"%d" % number for number in range(400)])
    assert len(held) == 400 and all(np.array_equal(vector, np.full(500, int(key))) for key, vector in held.items())
