"""Whatever happens to a run, the next one ends in the right result, and keeps the finished work."""

import json
import os
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
from conftest import process

from sessvar_cli.models import training, ubm
from sessvar_cli.workspace import files


def published(study):
    return {path: path.stat().st_mtime_ns for path in study.work.glob("*/*/*.h5") if path.name != "checkpoint.h5"}


def busy_run(study, *arguments):
    """A run that has started on its work, or has ended because there was none."""
    leases = set(study.work.glob(".running/*.json"))
    running = process("run", study.config, *arguments)
    while running.poll() is None and not set(study.work.glob(".running/*.json")) - leases:
        time.sleep(0.001)
    return running


def test_kill_9_at_50_random_moments(study, reference, rng):
    kills = 0
    while kills < 50:
        before, target = published(study), len(published(study)) + rng.integers(25)
        running = busy_run(study)
        while running.poll() is None and len(list(study.work.glob("*/*/*.h5"))) < target:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.02))
        running.kill()
        running.communicate()
        assert before.items() <= published(study).items()
        kills += running.returncode == -signal.SIGKILL
        assert running.returncode in (0, -signal.SIGKILL)
        if running.returncode == 0 or kills == 50:
            study("run")
            assert study.digests() == reference.digests()
            shutil.rmtree(study.work)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly_and_training_resumes(study, stop):
    running = busy_run(study, "--set", "ubm.iterations=1000")
    while not list(study.work.glob("train-ubm/*/checkpoint.h5")):
        assert running.poll() is None
        time.sleep(0.001)
    running.send_signal(stop)
    log = running.communicate()[1]
    assert (running.returncode, "Traceback" in log, "Finished work is kept" in log) == (128 + stop, False, True)
    assert not list(study.work.rglob(".*.tmp"))
    assert "iterations done" in study("status", ubm__iterations=1000).stdout
    assert "resuming after iteration" in study("train-ubm", ubm__iterations=1000).stderr


@pytest.mark.parametrize(
    ("module", "function", "call"),
    [
        (ubm, "update", 2),
        (ubm, "update", 6),
        (training, "_iterate", 2),
        (training, "_iterate", 5),
        (training, "_iterate", 8),
        (training, "_update_d", 2),
    ],
)
def test_resumed_training_is_identical_and_repeats_no_iteration(study, reference, monkeypatch, module, function, call):
    original, calls = getattr(module, function), []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == call:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(module, function, interrupted)
    study.error()
    assert "resuming" in study("run").stderr
    assert len(calls) == 1 + {"update": 7, "_iterate": 9, "_update_d": 3}[function]
    assert study.digests() == reference.digests()


@pytest.mark.parametrize("share", [0.03, 0.2, 0.5, 0.8, 0.95])
def test_a_full_disk(study, reference, share):
    kilobytes = round(share * sum(path.stat().st_size for path in reference.work.rglob("*.h5")) / 1024)
    study.work.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", f"-osize={kilobytes}k", "tmpfs", study.work], capture_output=True
    ).returncode:
        pytest.skip("cannot mount a small file system")
    try:
        log = (running := process("run", study.config)).communicate()[1]
        assert (running.returncode, "No space left" in log, "Traceback" in log) == (1, True, False), log
        before = published(study)
        subprocess.run(["mount", "-oremount,size=50m", study.work], check=True)
        study("run")
        assert before.items() <= published(study).items()
        assert study.digests() == reference.digests()
    finally:
        subprocess.run(["umount", "-l", study.work], check=True)


def test_runs_racing_in_one_folder(study, reference):
    racers = [process("run", study.config, "--json", "--jobs", jobs) for jobs in (1, 2, 3)]
    assert [json.loads(racer.communicate()[0]) for racer in racers] == [reference.rows()] * 3
    assert study.digests() == reference.digests()


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 0x40
    path.write_bytes(data)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "one byte": lambda path: flip(path, path.read_bytes().index(files.read(path)[1]["counts"].tobytes())),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_shard_is_refused_by_a_stage_and_repaired_by_run(finished, reference, damage):
    damage(shard := finished.paths("stats")[0] / "00001.h5")
    before = {path: time for path, time in published(finished).items() if path != shard}
    assert "sessvar" in finished.error("train-isv", isv__n_x=5)
    assert "1 of 2 shards missing (1)" in finished("status").stdout
    assert finished.built() == {"stats (train)"}
    assert before.items() <= published(finished).items()
    damage(shard)
    assert "stats (train)" in finished.built(isv__n_x=5)
    assert finished.digests() == reference.digests()


@pytest.mark.parametrize("name", ["manifest.json", "zt.h5"])
def test_a_damaged_result_is_made_again(finished, reference, name):
    path = finished.paths("evaluate")[0] / name
    flip(path, path.read_bytes().index(b"dev_genuine" if name == "zt.h5" else b"seed"))
    assert finished.rows() == reference.rows()


def test_no_changed_byte_gives_a_wrong_number(tmp_path, rng):
    arrays = {"a": rng.normal(size=(4, 3)), "ids": files.encode(["x", "é"])}
    files.write(path := tmp_path / "f.h5", arrays, {"rows": 4})
    for position in range(0, path.stat().st_size, 3):
        flip(path, position)
        try:
            header, found = files.read(path)
            assert header["rows"] == 4
            np.testing.assert_equal(found, arrays)
        except files.Damaged:
            pass
        flip(path, position)


def test_a_ubm_retrained_under_an_existing_u(finished, reference, monkeypatch):
    initial = ubm.initial
    with monkeypatch.context() as patch:  # as another processor's rounding might
        patch.setattr(ubm, "initial", lambda vectors, count, _: initial(vectors, count, np.random.default_rng(7)))
        finished("train-ubm", "--force")
    assert "Run first: sessvar stats" in finished.error("evaluate")
    assert not json.loads(finished("results", "--json").stdout)
    assert {"stats (test)", "train-isv (isv)", "evaluate (mrh)"} <= finished.built()
    assert finished.digests("train-isv") != reference.digests("train-isv")


def test_a_newer_format_is_refused_and_left_alone(finished):
    (folder,) = finished.paths("train-ubm")
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert "Upgrade sessvar" in finished.error()
    manifest.unlink()
    with h5py.File(folder / "model.h5", "r+") as file:
        file.attrs["format_version"] = 2
    assert "Upgrade sessvar" in finished.error()
    assert (folder / "model.h5").exists()


def test_an_image_replaced_during_a_run_is_not_stored_under_the_old_key(study, monkeypatch):
    from sessvar_cli.stages import runner

    build = runner.build

    def late(*arguments, **options):
        shutil.copy(study.data / "p00/1.png", study.data / "p00/0.png")
        return build(*arguments, **options)

    monkeypatch.setattr(runner, "build", late)
    assert "changed while sessvar was running" in study.error()
