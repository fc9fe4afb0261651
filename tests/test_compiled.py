import os
import subprocess
import sys

CODE = """
import numpy as np
from sessvar_cli.kernels.differences import negated_l1
from sessvar_cli.models.mrh import similarity
print(similarity(np.ones((1, 2), np.float32), np.zeros((1, 2), np.float32)).item(), len(negated_l1.stats.cache_hits))
"""


def test_jobs_that_start_together_share_one_cache_outside_the_install(tmp_path):
    def start():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.Popen([sys.executable, "-c", CODE], stdout=subprocess.PIPE, text=True, env=environment)

    assert [job.communicate()[0].split()[0] for job in [start() for _ in range(4)]] == ["-2.0"] * 4
    assert start().communicate()[0].split() == ["-2.0", "1"]
    assert list(tmp_path.rglob("*negated_l1*.nbc"))


def test_compiling_is_announced_once(tmp_path):
    def log():
        command = [sys.executable, "-c", f"import logging; logging.basicConfig(level=logging.INFO)\n{CODE}"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.run(command, capture_output=True, text=True, env=environment, check=True).stderr

    assert log().count("Compiling") == 1
    assert not log()
