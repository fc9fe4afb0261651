"""Nothing is lost, no option is ignored, and messages stay readable."""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click
import h5py
import numpy as np
import pytest
from conftest import sessvar
from threadpoolctl import threadpool_info, threadpool_limits

from sessvar_cli.cli import main
from sessvar_cli.cli.options import Request
from sessvar_cli.errors import Problems, UserError
from sessvar_cli.workspace import digests, files, progress
from sessvar_cli.workspace.executors import Executor, open_executor
from sessvar_cli.workspace.publish import publishing, refuse_to_overwrite, write_text


@pytest.fixture
def stored(tmp_path):
    files.write(path := tmp_path / "model.h5", {"means": np.arange(3)}, {})
    return files.Stored(path, files.read_header(path)["digest"])


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_is_open_is_read_here_and_elsewhere(stored, mode):
    with h5py.File(stored.path, mode):
        assert stored.read()["means"].tolist() == [0, 1, 2]
        assert b"all match" in subprocess.check_output([sys.executable, "-m", "sessvar_cli", "inspect", stored.path])


def test_rows_are_read_alone_only_from_a_file_that_was_found_sound(tmp_path, rng):
    values, path = rng.normal(size=(50, 3)), tmp_path / "rows.h5"
    files.write(path, {"values": values}, {})
    stored = files.Stored(path, files.read_header(path)["digest"])
    for rows in ([7], [3, 4, 5, 49, 0, 0, 20, 21], range(50)):
        np.testing.assert_array_equal(stored.rows(np.array(rows), "values")["values"], values[rows])
    with h5py.File(path, "r+") as file:
        file["values"][7] = 0
    os.utime(path, (0, 0))
    with pytest.raises(files.Damaged):
        stored.rows(np.array([7]), "values")


@pytest.mark.parametrize("read", [lambda one: one.read(), lambda one: one.rows(np.array([0]), "means")])
def test_any_changed_byte_is_harmless_or_removes_the_file(stored, read):
    content = stored.path.read_bytes()
    for place in range(0, len(content), 29):
        stored.path.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        os.utime(stored.path, (place, place))
        try:
            assert read(stored)["means"][0] == 0
        except files.Damaged:
            assert not stored.path.exists()


def test_a_file_that_was_compressed_afterwards_is_read(stored):
    with h5py.File(stored.path, "r+") as file:
        del file["means"]
        file.create_dataset("means", data=np.arange(3), compression="gzip")
    assert [stored.rows(np.array([2]), "means")["means"].tolist() for _ in range(2)] == [[2], [2]]


def test_a_users_note_does_not_damage_a_file(stored):
    with h5py.File(stored.path, "r+") as file:
        file.attrs["note"] = "the good one"
        file["mine"] = [1]
    assert list(stored.read()) == ["means"]


def test_asking_for_a_dataset_that_a_file_never_had_leaves_it_alone(stored):
    with pytest.raises(UserError, match="no dataset 'mean'") as caught:
        stored.read("mean")
    assert not isinstance(caught.value, files.Damaged)
    with h5py.File(stored.path, "r+") as file:
        del file["means"]
    with pytest.raises(files.Damaged):
        stored.read("means")
    assert not stored.path.exists()


def test_a_users_files_in_the_work_folder_stay(study, monkeypatch):
    monkeypatch.setattr(digests, "SETTLE_NS", 0)
    names = ("sources.json", "sweeps/a.json", "submissions/a/submitted.txt", "stats/a/manifest.json", "score/a.h5")
    for name in names:
        write_text(study.work / name, "[1, 2, 3]")
    study("sweep", "--system", "gmm", "--grid", "relevance=4,5", "--jobs", 1)
    study("submit", "--dry-run")
    study("status")
    study("results")
    study("gc", "--unused", "--yes")
    assert [(study.work / name).read_text() for name in names] == ["[1, 2, 3]"] * len(names)
    assert str(study.data / "p00/0.png") in json.loads((study.work / digests.CACHE).read_text())


@pytest.mark.parametrize("attempt", [refuse_to_overwrite, lambda path: write_text(path, "new")])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".", "is a folder"),
        ("..", "is a folder"),
        ("dangling", "link to nowhere"),
        ("dangling/out", "link to nowhere"),
        ("file/deeper/out", "file is not a folder"),
        ("pipe", "a pipe"),
    ],
)
def test_impossible_outputs_are_explained(tmp_path, monkeypatch, attempt, name, message):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    Path("dangling").symlink_to("nowhere")
    os.mkfifo("pipe")
    with pytest.raises(UserError, match=message):
        attempt(Path(name))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dangling", "file", "pipe"]


def test_publishing_makes_folders_follows_links_and_leaves_nothing_when_stopped(tmp_path):
    write_text(target := tmp_path / "a/b" / ("long" * 60), "one")
    (link := tmp_path / "link").symlink_to(target)
    write_text(link, "two")
    with pytest.raises(KeyboardInterrupt), publishing(link) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert (link.is_symlink(), target.read_text(), list(target.parent.iterdir())) == (True, "two", [target])


@pytest.mark.parametrize("name", main.commands)
def test_no_option_of_one_value_may_be_repeated(name):
    for option in main.commands[name].params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            refusal = sessvar(name, option.opts[0], "a", f"{option.opts[-1]}=b", fails=True)
            assert f"{option.opts[-1]} is given 2 times" in refusal.stderr
    assert "Usage" in sessvar(name, "--help", "--help").stdout


@pytest.mark.parametrize(
    "words",
    [
        ("--set", "isv.n_x=3", "--set", "ISV.n_x=4"),
        ("--set", "isv={n_x: 3}", "--set", "isv.n_x=4"),
        ("--set", "isv=null", "--set", "isv.n_x=4"),
        ("--set", "data=a", "--data", "b"),
        ("--set", "systems=gmm", "--system", "isv"),
    ],
)
def test_a_key_cannot_get_two_values(words):
    assert "gets two values" in sessvar("status", "paper", *words, fails=True).stderr


def test_settings_of_one_section_add_up():
    isv = Request("paper", assignments=("isv={n_x: 3}", "isv={passes: 2}", "isv.n_x=3")).config.isv
    assert (isv.n_x, isv.passes) == (3, 2)


def test_a_long_list_of_problems_shows_every_kind_and_the_count():
    missing = [f"dev.csv:{i}: p{i}/1.png is not in /data. Correct the path." for i in range(30000)]
    names = [a + b for a in "abcdefgh" for b in ("nna", "lice")]
    leaks = [f"Person {name} is in both train and dev. Remove one." for name in names]
    rare = ["x/1.wav: it is silent.", "x/2.wav: it is empty."]
    lines = str(Problems([*missing, *leaks, *rare], "Mend them.")).splitlines()
    assert [line.strip() for line in lines] == [
        "30,018 problems:",
        *missing[:3],
        "... and 29,997 more like these.",
        *leaks[:3],
        "... and 13 more like these.",
        *rare,
        "Mend them.",
    ]


def test_problems_that_are_all_unlike_are_capped_too():
    lines = str(Problems("x" * length for length in range(1, 100))).splitlines()
    assert (len(lines), lines[-1]) == (22, "  ... and 79 of other kinds.")


def test_a_name_that_is_not_utf8_prints_as_its_own_bytes(study):
    work = os.fsencode(study.root) + b"/caf\xe9"
    command = [sys.executable, "-m", "sessvar_cli", "path", "train-ubm", study.config, "--work", work]
    assert subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "utf-8:strict"}).startswith(work)


def test_status_compares_with_the_configs_own_result_and_not_with_a_sweep(finished):
    finished("sweep", "--system", "isv", "--grid", "isv.n_x=2,3", "--jobs", 1)
    assert "isv.n_x 4 -> 6" in finished("status", isv__n_x=6).stdout
    finished.config.write_text(finished.config.read_text().replace("isv: {n_x: 4", "isv: {n_x: 7"))
    assert "isv.n_x 4 -> 7" in finished("status").stdout


def test_path_and_results_name_what_they_list(finished):
    several = finished("path stats")
    assert several.stderr.splitlines() == ["stats (train):", "stats (test):"]
    assert [Path(line).is_dir() for line in several.stdout.splitlines()] == [True, True]
    assert not finished("path train-ubm").stderr
    fewer = shutil.copytree(finished.protocol, finished.root / "fewer") / "eval/for_probing.csv"
    fewer.write_text("".join(fewer.read_text().splitlines(keepends=True)[:-1]))
    finished("run", "--system", "gmm", "--protocol", finished.root / "fewer", "--jobs", 1)
    listing = finished("results").stdout
    assert ("data, protocol (" in listing, "data, fewer (" in listing) == (True, True)


def test_quick_stages_share_one_line(finished, monkeypatch):
    monkeypatch.setattr("sessvar_cli.stages.runner.NOTEWORTHY", 1e9)
    log = finished("run", "--system", "gmm", "--jobs", 1, relevance=5).stderr
    assert log == "In under a second each: enroll, score, znorm, evaluate\n"


def test_a_dead_worker_process_is_a_message():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool, pytest.raises(UserError, match="worker process died"):
        list(Executor(pool, 1).map(os._exit, [1]))


def test_an_executor_puts_back_what_it_changed(monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    pytest.importorskip("scipy.linalg")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    with threadpool_limits(2, "blas"):
        before = (blas_threads(), dict(os.environ), signal.getsignal(signal.SIGTERM))
        with open_executor(1):
            assert blas_threads() == {1}
        assert (blas_threads(), dict(os.environ), signal.getsignal(signal.SIGTERM)) == before


def test_long_work_logs_its_progress_off_a_terminal(monkeypatch, caplog):
    monkeypatch.setattr(progress, "INTERVAL", 0.001)
    with caplog.at_level(logging.INFO, "sessvar_cli"), progress.progress("stats (test)", 5, "shard", 1) as advance:
        advance()
        for _ in range(5000):
            if "stats (test): at shard 3 of 5" in caplog.text:
                break
            threading.Event().wait(0.002)
    assert "stats (test): at shard 3 of 5" in caplog.text
