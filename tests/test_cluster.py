"""Shards, Slurm, Dask and gc. Every route must give the digests of one local process."""

import os
import shutil
import socket
import subprocess
import time

import pytest
from conftest import Study, process, sessvar

from sessvar_cli.workspace import leases
from sessvar_cli.workspace.executors import available_cores


def test_shards_in_any_order_twice_and_at_once(study, reference):
    study("preprocess", "--shard", "1/2")
    assert "1 of 2 shards missing (0)" in study.error("extract")
    study("preprocess", "--shard", "1/2")
    study("preprocess", "--shard", "0/2")
    racers = [process("extract", study.config, "--shard", shard) for shard in ("2/3", "1/3", "0/3", "0/3")]
    assert [racer.wait() for racer in racers] == [0] * 4
    (study.paths("extract")[0] / "manifest.json").unlink()  # as when the last two shards do not see each other
    for stage in ("train-ubm", "stats", "train-isv", "train-jfa", "enroll", "score", "znorm"):
        for shard in ("1/2", "0/2") if stage in ("stats", "enroll", "score") else (None,):
            study(stage, *(("--shard", shard) if shard else ()))
    assert study.digests() == reference.digests()
    assert "I from 0" in study.error("stats", "--shard", "2/2")


def test_the_default_is_the_cores_that_the_job_was_given(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert available_cores() == 1


def test_dask_gives_the_same_although_a_worker_is_killed(study, reference):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        running = process("run", study.config, "--dask", cluster.scheduler_address)
        while running.poll() is None and not list(study.work.glob("train-ubm/*/checkpoint.h5")):
            time.sleep(0.001)
        assert running.poll() is None
        os.kill(next(iter(cluster.workers.values())).pid, 9)
        log = running.communicate()[1]
        assert running.returncode == 0, log
    assert study.digests() == reference.digests()


def test_a_dry_run_writes_scripts_for_only_what_is_missing(finished):
    assert "up to date" in finished("submit", "--dry-run").stderr
    (finished.paths("stats")[1] / "00001.h5").unlink()
    keys = {"slurm__time": "10", "slurm__cores": 2, "slurm__stages": "{stats: {time: '1:00:00', memory: 1G}}"}
    folder = finished.work / finished("submit", "--dry-run", **keys).stdout.strip()
    (script,) = [path.read_text() for path in folder.glob("*.sbatch")]
    for expected in (
        "--array=1\n",
        "--time=1:00:00",
        "--mem=1G",
        "--cpus-per-task=2",
        '--shard "$SLURM_ARRAY_TASK_ID/2"',
    ):
        assert expected in script
    assert "Did you mean 'stats'" in finished.error("submit", slurm__stages="{stat: {cores: 1}}")


@pytest.fixture
def slurm():
    """What waits for the queue to empty."""
    if not os.environ.get("SESSVAR_TEST_SLURM"):
        pytest.skip("SESSVAR_TEST_SLURM is not set")

    def drain():
        deadline = time.monotonic() + 400
        while subprocess.check_output(["squeue", "--noheader", "--me"]):
            assert time.monotonic() < deadline
            time.sleep(0.3)

    return drain


def test_slurm(study, reference, slurm):
    study = Study(shutil.move(study.root, study.root.with_name("it's a $(odd) name")))
    config, image = study.config.read_text(), (study.data / "p08/4.png").read_bytes()
    (study.data / "p08/4.png").write_bytes(b"broken")
    study("submit", "--system", "isv")
    slurm()
    (line,) = [line for line in study("status", "--system", "isv").stdout.splitlines() if "failed: see" in line]
    assert "p08/4.png" in (study.work / line.partition("failed: see ")[2]).read_text()

    (study.data / "p08/4.png").write_bytes(image)
    grid = ("--system", "isv", "--grid", "isv.n_x=4,5")
    assert study("submit", *grid).stdout.count("train-ubm") == 1
    assert "in the queue already" in study("submit", *grid).stderr
    assert "pending" in study("status", "--system", "isv").stdout
    study.config.write_text("no longer: a config")
    slurm()
    study.config.write_text(config)
    assert not study("sweep", *grid).stderr
    assert study.digests("znorm", "--system", "isv") == reference.digests("znorm", "--system", "isv")


def test_gc_removes_only_its_own_abandoned_files(finished):
    (folder,), host = finished.paths("train-ubm"), socket.gethostname()
    (dead := subprocess.Popen(["true"])).wait()
    abandoned = folder / f".model.h5@{host}@{dead.pid}@0123abcd.tmp"
    kept = [
        folder / name
        for name in (f".model.h5@{host}@{os.getpid()}@0123abcd.tmp", ".model.h5@far@1@0123abcd.tmp", ".notes.tmp")
    ]
    for path in (abandoned, *kept):
        path.touch()
    listing = sessvar("gc", "--work", finished.work, "--dry-run").stdout
    assert ("extract" in listing, abandoned.name in listing, abandoned.exists()) == (True, True, True)
    sessvar("gc", "--work", finished.work)
    assert [path.exists() for path in (abandoned, *kept)] == [False, True, True, True]


def test_gc_of_unused_artifacts_asks_and_spares_running_jobs_and_foreign_files(finished):
    finished("run", isv__n_x=5)
    (other,), (used,) = (
        finished.paths("train-isv", isv__n_x=5),
        finished.paths("score", "--system", "isv", isv__n_x=5),
    )
    shutil.copy(other / "model.h5", other / "mine.h5")
    assert str(other) in finished("gc", "--unused", fails=True).stdout
    assert (other / "model.h5").exists()
    with leases.lease(finished.work, [f"score/{used.name}"]):
        finished("gc", "--unused", "--yes")
    assert [path.name for path in other.iterdir()] == ["mine.h5"]
    assert (used / "manifest.json").exists()
    assert not finished.built()


def test_dropped_features_return_only_when_needed(finished, reference):
    finished("gc", "--drop-features", "--yes")
    assert not list(finished.work.glob("extract/*/*.h5"))
    assert "arrays were dropped" in finished("status").stdout
    assert not finished.built()
    assert not [name for name in finished.built(isv__n_x=5) if "extract" in name]
    assert "Run first: sessvar extract" in finished.error("train-ubm", ubm__components=4)
    assert "extract (test)" in finished.built(ubm__components=4)
    assert not finished.built()
    assert finished.digests() == reference.digests()
