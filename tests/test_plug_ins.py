"""The manual's plug-in, installed by pip and used through the real command line."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import Study, process, sessvar

PAGE = (Path(__file__).parents[1] / "docs/plug-ins.md").read_text()


def blocks(language):
    return "\n\n".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    package, site = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("site")
    (package / "pyproject.toml").write_text(blocks("toml") + 'entry-points."sessvar.systems".scaled = "moments:Scaled"')
    (package / "moments.py").write_text(blocks("py"))
    install = ["pip", "install", "--no-index", "--no-build-isolation", "--target", site, package]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    return site


class Plugged(Study):
    """Commands run in processes that see the plug-in."""

    def __init__(self, study, site):
        super().__init__(study.root)
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])}
        self.config.write_text(self.config.read_text() + blocks("yml"))

    def run(self, *arguments):
        output, log = (running := process(*arguments, env=self.environment)).communicate()
        assert running.returncode == 0, log
        return output

    def stages_built_by(self, *arguments):
        before = self.manifests()
        self.run("run", self.config, *arguments)
        return {one["stage"] for path, one in self.manifests().items() if path not in before}


def test_it_runs_in_shards_and_sweeps_is_reported_and_packs(study, site):
    study = Plugged(study, site)
    study.run("run", study.config, "--until", "extract")
    for shard in ("1/2", "0/2"):
        study.run("embed", study.config, "--shard", shard)
    swept = json.loads(study.run("sweep", study.config, "--grid", "moments.orders=1,3", "--json"))
    assert len({row["threshold"] for row in swept if row["system"] == "moments"}) == 2
    study.run("report", study.config, "-o", study.root / "report.html")
    assert "moments version" in (study.root / "report.html").read_text()

    study.run("pack", study.config, "--system", "fusion", "--set", "norm=none", "-o", study.root / "model.h5")
    study.run("export", study.config, "--system", "fusion", "--format", "4col", "-o", study.root / "out")
    lines = (study.root / "out/fusion-none/scores-dev.4col").read_text()
    enrol = ("--enroll", study.data / "p09/0.png", "--enroll", study.data / "p09/1.png")
    verify = ("verify", study.root / "model.h5", *enrol, "--probe", study.data / "p09/4.png", "--json")
    expected = float(re.search(r"^p09 p09 p09/4.png (.*)", lines, re.MULTILINE)[1])
    assert json.loads(study.run(*verify))["score"] == pytest.approx(expected, abs=1e-3)
    assert "needs the plug-in 'moments'" in sessvar(*verify, fails=True).stderr


def test_its_version_and_its_code_are_in_the_keys_and_it_trains_on_dask(study, site, monkeypatch):
    distributed = pytest.importorskip("distributed")
    study = Plugged(study, site)
    monkeypatch.syspath_prepend(site)  # the scheduler is in this process
    environment = {"PYTHONPATH": study.environment["PYTHONPATH"]}
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None, env=environment) as cluster:
        assert "extract" in study.stages_built_by("--system", "scaled", "--dask", cluster.scheduler_address)
    metadata = next(site.glob("*.dist-info/METADATA"))
    for path, old, new in ((metadata, "Version: 1.0", "Version: 1.1"), (site / "moments.py", ".mean(0)", ".max(0)")):
        path.write_text(path.read_text().replace(old, new))
        assert study.stages_built_by("--system", "scaled") == {"embed", "enroll", "score", "znorm", "evaluate"}


@pytest.mark.parametrize(
    ("where", "fault", "message"),
    [
        ("sessvar_cli.systems.factors.RelevanceMap.compare", np.nan, "'gmm' gives no finite score for the model p08"),
        ("sessvar_cli.modalities.face.crops.BlockDct.extract", [], "gives an array of shape (0,)"),
    ],
)
def test_a_fault_of_the_code_is_no_failure_to_acquire(study, monkeypatch, where, fault, message):
    def faulty(self, *arrays):
        return np.full([len(one) for one in arrays], fault) if len(arrays) > 1 else fault

    monkeypatch.setattr(where, faulty)
    assert message in study.error("run", "--system", "gmm", "--jobs", 1)
