"""What each release wrote still opens, whole, and gives the same numbers. frozen/make.py made the archives."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import yaml
from conftest import Study, sessvar

import sessvar_cli

ARCHIVES = sorted(Path(__file__).parent.glob("frozen/*.tar.xz"))
EXTRAS = {
    "isv-photos": [],
    "fusion-resized": [],
    "isv-features": [],
    "plda-speech": ["soundfile"],
    "ovp-speech": ["soundfile", "torch"],
    "xvector-faces": ["torch"],
}
MAY_BE_REDONE = ("znorm", "calibrate", "evaluate")
RATES = ("dev_eer", "eval_hter", "threshold")


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda archive: archive.name)
def release(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("release")
    with tarfile.open(request.param) as archive:
        archive.extractall(root, filter="data")
    return root


@pytest.fixture
def old(release, tmp_path):
    return Study(shutil.copytree(release / "study", tmp_path / "study"))


def recorded(study, name):
    return json.loads((study.root / f"{name}.json").read_text())


def artifact_files(work):
    """Each file's identity, which changes when it is written again."""
    return {path.relative_to(work): (path.stat().st_ino, path.stat().st_mtime_ns) for path in work.glob("*/*/*")}


def raw_rates(rows):
    raw = [row for row in rows if row["norm"] == "none" and row["system"] != "fusion"]
    return {(row["system"], key): row[key] for row in raw for key in RATES}


@pytest.mark.parametrize("name", EXTRAS)
def test_a_packed_model_gives_the_same_decisions(release, name):
    for module in EXTRAS[name]:
        pytest.importorskip(module)
    folder = release / "packed" / name
    expected = json.loads((folder / "expected.json").read_text())

    def source(sample):
        return (folder / sample["file"], tuple(sample["eyes"])) if sample["eyes"] else folder / sample["file"]

    model = sessvar_cli.load(folder / "model.h5")
    person = model.enroll(*map(source, expected["enroll"]))
    assert model.threshold == expected["threshold"]
    for probe in expected["probes"]:
        decision = model.verify(person, source(probe))
        assert (decision.score, decision.llr) == pytest.approx((probe["score"], probe["llr"]), rel=1e-3, abs=1e-3)
        assert decision.accepted == probe["accepted"]


def test_results_lists_every_row_with_all_that_it_had(old):
    before = artifact_files(old.work)
    listing = old("results", "--json")
    expected = recorded(old, "results")
    for row, earlier in zip(json.loads(listing.stdout), expected, strict=True):
        assert {key: row[key] for key in earlier} == earlier
    assert len(old("results").stdout.splitlines()) > len(expected)
    assert (listing.stderr, artifact_files(old.work)) == ("", before)


def test_inspect_reads_every_artifact_and_every_file(old):
    for folder in old.work.glob("*/*/"):
        assert yaml.safe_load(sessvar("inspect", folder).stdout)["state"] == "complete"
    paths = list(old.work.glob("*/*/*.h5"))
    assert sessvar("inspect", *paths).stdout.count("checksums: all match") == len(paths) > 0


def test_run_redoes_nothing_before_znorm_and_gives_the_same_raw_rates(old):
    before = artifact_files(old.work)
    rows = old.rows("--jobs", 1, ubm__thinning=False)
    after = artifact_files(old.work)
    changed = {path.parts[0] for path in before | after if before.get(path) != after.get(path)}
    assert changed <= set(MAY_BE_REDONE)
    assert raw_rates(rows) == pytest.approx(raw_rates(recorded(old, "run")))


def test_a_recorded_sweep_reaches_the_report(old):
    (record,) = old.work.glob("sweeps/*.json")
    content = record.read_bytes()
    for n_x in (2, 3):
        old("run", "--system", "isv", "--jobs", 1, isv__n_x=n_x, ubm__thinning=False)
    old("report", "--system", "isv", "-o", old.root / "report.html", "--jobs", 1, ubm__thinning=False)
    assert "Sweep of isv.n_x" in (old.root / "report.html").read_text()
    assert record.read_bytes() == content
