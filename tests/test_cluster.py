"""Shards, Slurm, Dask and gc. Every route must give the digests of one local process."""

import json
import logging
import os
import shutil
import subprocess
import sys
import threading
import time

import pytest
from conftest import Study, process, sessvar

from sessvar_cli.cluster import jobs
from sessvar_cli.errors import UserError
from sessvar_cli.workspace import executors, leases
from sessvar_cli.workspace.executors import available_cores, open_executor
from sessvar_cli.workspace.publish import host_name, publishing


def until(condition):
    deadline = time.monotonic() + 400
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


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


@pytest.fixture
def cluster(monkeypatch):
    """A Dask cluster in this process, with no workers yet."""
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "PATIENCE", 0.05)
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=8, **options) as cluster:
        yield cluster


_meeting = threading.Barrier(20)


def meet(item):
    """Returns only when 20 tasks run at once, more than one worker's share of those in flight."""
    _meeting.wait(timeout=60)
    return item


def test_dask_waits_aloud_for_workers_and_then_uses_all_that_arrive(cluster, caplog):
    def grow():
        until(lambda: "Waiting for Dask workers" in caplog.text)
        cluster.scale(1)
        until(lambda: _meeting.n_waiting == 8)
        cluster.scale(6)

    threading.Thread(target=grow, daemon=True).start()
    with open_executor(dask=cluster.scheduler_address) as executor:
        assert list(executor.map(meet, range(20))) == list(range(20))


def test_an_adaptive_cluster_starts_from_no_workers(cluster):
    cluster.adapt(minimum=0, maximum=1, interval="50ms")
    with open_executor(dask=cluster.scheduler_address) as executor:
        assert list(executor.map(abs, [-1, -2])) == [1, 2]


def test_when_all_workers_have_gone_dask_says_so_and_its_timeout_ends_the_wait(cluster, caplog):
    cluster.scale(1)
    cluster.wait_for_workers(1)
    with caplog.at_level(logging.WARNING), open_executor(dask=cluster.scheduler_address) as executor:
        assert list(executor.map(abs, [-1])) == [1]
        cluster.scale(0)
        until(lambda: not cluster.scheduler.workers)
        cluster.scheduler.no_workers_timeout = 0.5
        with pytest.raises(UserError, match="no-workers-timeout"):
            list(executor.map(abs, [-2]))
    assert "Waiting for Dask workers" in caplog.text


def test_a_dead_dask_scheduler_is_a_message(study):
    pytest.importorskip("distributed")
    code = (
        "from distributed import LocalCluster\n"
        "cluster = LocalCluster(n_workers=0, host='127.0.0.1', dashboard_address=None)\n"
        "input(cluster.scheduler_address + '\\n')"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as scheduler:
        running = process("run", study.config, "--dask", scheduler.stdout.readline().decode().strip())
        assert "Waiting for Dask workers" in running.stderr.readline()
        scheduler.kill()
    log = running.communicate()[1]
    assert (running.returncode, "has stopped" in log, "Traceback" in log) == (1, True, False), log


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


@pytest.mark.parametrize(
    ("option", "message"),
    [("time", "slurm.time"), ("part", "slurm.partition"), ("array", "--array"), ("a;b", "should match pattern")],
)
def test_sbatch_options_that_cannot_work_are_refused(study, option, message):
    assert message in study.error("submit", "--dry-run", "--set", f"slurm.options.{option}=1")


@pytest.fixture
def mock_slurm(tmp_path, monkeypatch):
    """sbatch puts every job on the cluster `far`; squeue gives it the state in the variable STATE."""
    scripts = {
        "sbatch": 'echo "7;far"',
        "squeue": '[[ "$*" = *--clusters=far* ]] && echo "CLUSTER: far" && echo "7 sessvar-train-ubm $STATE"',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


def test_a_job_is_queued_in_every_state_until_it_ends(study, mock_slurm, monkeypatch):
    study("submit", "--system", "gmm")
    live = ["COMPLETING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT", "STAGE_OUT", "STOPPED"]
    for state in (*live, "COMPLETED", "CANCELLED", "OUT_OF_MEMORY", "TIMEOUT"):
        monkeypatch.setenv("STATE", state)
        assert [job.stage for job, _ in jobs.queued(study.work)] == ["train-ubm"] * (state in live)


@pytest.fixture
def slurm():
    """What waits for the queue to empty."""
    if not os.environ.get("SESSVAR_TEST_SLURM"):
        pytest.skip("SESSVAR_TEST_SLURM is not set")
    return lambda: until(lambda: not subprocess.check_output(["squeue", "--noheader", "--all", "--me"]))


def test_the_config_beats_slurms_variables_and_its_text_stays_text(study, slurm, monkeypatch):
    variables = {"TIMELIMIT": "9", "MEM_PER_CPU": "1M", "JOB_NAME": "other", "ERROR": "e", "ARRAY_INX": "5", "WAIT": ""}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    for name in ("NAMES", "PARTITION", "STATES", "USERS"):
        monkeypatch.setenv(f"SQUEUE_{name}", {"STATES": "R", "USERS": "nobody"}.get(name, "other"))
    text = """it's "$(touch ran)" `touch ran` #%j \\ ; x"""
    options = {"hold": True, "--comment": text, "nice": 3}
    stages = {"train-ubm": {"time": "7", "memory": "300M", "options": {"nice": 4}}}
    with study.config.open("a") as file:
        file.write(f"slurm: {json.dumps({'options': options, 'stages': stages})}\n")
    study("submit", "--system", "gmm")
    ids = {job.stage: job.id for job in jobs.submitted(study.work)}
    try:
        assert "in the queue already" in study("submit", "--system", "gmm").stderr
        shown = {stage: subprocess.check_output(["scontrol", "show", "job", ids[stage]], text=True) for stage in ids}
    finally:
        subprocess.run(["scancel", *ids.values()], check=True)
    for fact in ("TimeLimit=00:07:00", "MinMemoryNode=300M", "Nice=4", f"Comment={text}", "JobName=sessvar-train-ubm"):
        assert fact in shown["train-ubm"]
    assert "ArrayTaskId" not in shown["train-ubm"]
    for fact in ("TimeLimit=00:09:00", "Nice=3", "ArrayTaskId=0-1"):  # where the config is silent, a variable counts
        assert fact in shown["stats"]
    assert not list(study.root.rglob("ran"))


def test_slurm(study, reference, slurm):
    study = Study(shutil.move(study.root, study.root.with_name("it's 100%j a $(odd) name")))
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
    (folder,), host = finished.paths("train-ubm"), host_name()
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


def test_a_job_in_another_pid_namespace_is_not_taken_for_dead(tmp_path):
    elsewhere = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if not shutil.which("unshare") or subprocess.run([*elsewhere, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a PID namespace")
    with leases.lease(tmp_path, ["stats/0"]), publishing(tmp_path / "file") as temporary:
        temporary.touch()
        listing = subprocess.check_output([*elsewhere, sys.executable, "-m", "sessvar_cli", "gc", "--work", tmp_path])
    assert b"Nothing to remove" in listing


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


def test_cheap_features_pass_through_memory_unless_they_are_asked_for(finished, reference, monkeypatch):
    assert not list(finished.work.glob("extract/*/*.h5"))
    assert "done, in memory" in finished("status").stdout
    in_memory = {"relevance": 3, "ubm__vectors": 5000, "scoring": "exact", "systems": "gmm"}
    finished("run", **in_memory)
    expected = finished.digests(**in_memory)
    finished("extract", "--shard", "0/2")
    assert "1 of 2 shards missing" in finished("status").stdout
    finished("extract")
    assert len(list(finished.work.glob("extract/*/*.h5"))) == 4
    assert not finished.built()
    with monkeypatch.context() as patch:
        patch.delattr("sessvar_cli.frontend.dct.dct_features")
        for stage in ("train-ubm", "stats", "enroll", "score", "znorm"):
            finished(stage, "--force", **in_memory)
    assert finished.digests(**in_memory) == expected
    finished("gc", "--drop-features", "--yes")
    assert not list(finished.work.glob("extract/*/*.h5"))
    assert not finished.built()
    assert finished.digests() == reference.digests()


def test_other_features_that_were_dropped_return_only_when_needed(study, monkeypatch):
    monkeypatch.setattr("sessvar_cli.modalities.face.crops.BlockDct.cheap", False)
    study("run", "--system", "isv")
    study("gc", "--drop-features", "--yes")
    assert not list(study.work.glob("extract/*/*.h5"))
    assert "arrays were dropped" in study("status").stdout
    assert not [name for name in study.built(isv__n_x=5) if "extract" in name]
    assert "Run first: sessvar extract" in study.error("train-ubm", ubm__components=4)
    assert "extract (test)" in study.built("--system", "isv", ubm__components=4)
    assert not study.built("--system", "isv")
