"""sweep, analyze, report, show, and the extras of evaluate."""

import json
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
import yaml
from PIL import Image

from sessvar_cli.config import loading
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation import bootstrap
from sessvar_cli.experiments.graph import Experiment
from sessvar_cli.reporting import outputs, plots
from sessvar_cli.reporting.page import Section, write
from sessvar_cli.reporting.rendering import Table
from sessvar_cli.workspace import files
from sessvar_cli.workspace.manifest import Manifest


def test_a_sweep_shares_work_marks_the_impossible_and_chooses_on_dev(finished):
    grid = ("--grid", "jfa.n_y=2,3,8", "--grid", "isv.n_x=2,4")
    result = finished("sweep", *grid, "--json")
    assert "train-ubm" not in result.stderr
    rows = json.loads(result.stdout)
    assert [(row["system"], *row["point"].values()) for row in rows] == [
        ("isv", 2),
        ("isv", 4),
        ("jfa", 2),
        ("jfa", 3),
        ("jfa", 8),
    ]
    assert "at most 7" in rows[-1]["impossible"]
    assert rows[1]["eval_hter"] == finished.rows("--system", "isv")[-1]["eval_hter"]
    again = finished("sweep", *grid)
    assert not again.stderr
    best = {
        s: min((r for r in rows[:-1] if r["system"] == s), key=lambda r: r["dev_eer"])["point"] for s in ("isv", "jfa")
    }
    chosen = yaml.safe_load(again.stdout.partition("# Chosen on dev")[2])
    assert chosen == {"isv": {"n_x": best["isv"]["isv.n_x"]}, "jfa": {"n_y": best["jfa"]["jfa.n_y"]}}


@pytest.mark.parametrize(
    "grid", ["norm=none,z,zt", "features.block_size=2,5,6", "train.people=4,6,9", "face.tan_triggs=true,false,maybe"]
)
def test_any_key_can_be_swept(finished, grid):
    rows = json.loads(finished("sweep", "--system", "isv", "--grid", grid, "--json").stdout)
    assert len({row["threshold"] for row in rows}) == 3


def test_each_impossible_point_is_listed_in_full(finished):
    table = finished("sweep", "--system", "jfa", "--grid", "jfa.n_x=2,3", "--grid", "jfa.n_y=3,8").stdout
    assert [line.split()[2:4] for line in table.splitlines() if " impossible" in line] == [["2", "8"], ["3", "8"]]
    assert table.count("impossible: ") == 1


def test_a_misspelt_key_stops_a_sweep(study):
    assert "Did you mean 'isv.n_x'" in study.error("sweep", "--grid", "isv.nx=1,2")


def test_a_larger_subspace_keeps_less_variation(finished):
    rows = json.loads(finished("analyze", "--grid", "isv.n_x=2,8,24", "-o", finished.root / "f.pdf", "--json").stdout)
    within = [row["within_ratio"] for row in rows]
    assert 1 > within[0] > within[1] > within[2] > 0
    assert (finished.root / "f.pdf").read_bytes().startswith(b"%PDF")
    assert "between ratio" in finished("analyze").stdout


def test_conditions_add_up_and_systems_are_compared(reference):
    arguments = ("--by", "Camera", "--compare", "isv", "mrh", "--metrics")
    rows = {(row["system"], row["norm"]): row for row in json.loads(reference("evaluate", *arguments, "--json").stdout)}
    isv = rows["isv", "zt"]
    assert sum(line["hter"] for line in isv["conditions"]) / 2 == pytest.approx(isv["eval_hter"])
    assert isv["comparisons"][0]["difference"] == isv["eval_hter"] - rows["mrh", "zt"]["eval_hter"]
    assert "unresolved" in reference("evaluate", *arguments).stdout
    assert "Did you mean 'camera'" in reference.error("evaluate", "--by", "camra")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(finished):
    name = r"=<script>$\input{x}$_&"
    for path in finished.protocol.glob("*/*.csv"):
        path.write_text(path.read_text().replace(",a\n", f",{name}\n"))
    finished("analyze", "--grid", "isv.n_x=2,4")
    finished("report", "-o", finished.root / "r.html")
    page, parts = Page(finished.root / "r.html"), finished.root / "r-parts"
    assert "script" not in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert all(text in page.text for text in (name, "Variation over isv.n_x", "Paired tests", "numpy"))
    assert "Faces" not in page.text
    assert page.tags.count("table") == len(list(parts.glob("*.csv"))) == len(list(parts.glob("*.tex")))
    assert page.tags.count("img") == len(list(parts.glob("*.pdf"))) == len(list(parts.glob("*.png"))) == 6
    assert f",'{name}," in next(parts.glob("*camera.csv")).read_text()
    assert r"\$\textbackslash{}input\{x\}\$\_\&" in next(parts.glob("*camera.tex")).read_text()

    finished("report", "-o", finished.root / "r.html", "--faces", relevance=2)  # the sweep was not run with this
    page = Page(finished.root / "r.html")
    assert "Faces" in page.text
    assert "over isv.n_x" not in page.text
    assert page.tags.count("table") == len(list(parts.glob("*.csv")))


def test_a_path_that_is_not_utf_8_does_not_stop_a_report(tmp_path):
    table = Table("Paths", ["path"], [["caf\udce9.png"]])
    parts = write(tmp_path / "r.html", "caf\udce9", [Section("A", [table])], {})
    assert (parts / "table-01-paths.csv").read_text() == "path\ncaf?.png\n"


def test_show(study):
    study("show", "-o", study.root / "sheet.png", "--count", 4, "--match", "p08")
    assert Image.open(study.root / "sheet.png").size == (488, 96)
    assert "--match" in study.error("show", "--match", "nobody")


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_show_replaces_only_its_own_picture(study, suffix):
    photo = study.data / "p00/0.png"
    before = photo.read_bytes()
    assert "exists already" in study.error("show", "-o", photo)
    assert photo.read_bytes() == before
    for count in (1, 2):
        study("show", "-o", study.root / f"sheet{suffix}", "--count", count)
    assert Image.open(study.root / f"sheet{suffix}").size == (248, 96)


@pytest.mark.parametrize("suffix", [".png", ".pdf", ".svg"])
def test_a_figure_may_be_drawn_again(tmp_path, suffix):
    path = tmp_path / f"figure{suffix}"
    outputs.write(path, plots.rendered(plots.training([("a", "b", {"": [1, 2]})]), suffix[1:], "variation"))
    outputs.check_picture(path, "variation")
    with pytest.raises(UserError, match="exists already"):
        outputs.check_picture(path, "faces")


def test_analyze_and_report_refuse_before_any_work(study):
    assert "exists already" in study.error("analyze", "--grid", "isv.n_x=2,4", "-o", study.data / "p00/0.png")
    assert "exists already" in study.error("report", "-o", study.config)
    assert not (study.work / "preprocess").exists()


def test_a_report_leaves_dropped_features_dropped(finished):
    finished("gc", "--drop-features", "--yes")
    finished("report", "--system", "isv", "-o", finished.root / "r.html")
    assert not list(finished.work.glob("extract/*/*.h5"))


def test_every_table_shows_failures_to_acquire(finished):
    for shot in range(2, 10):
        (finished.data / f"p12/{shot}.png").write_text(f"not image {shot}")
    finished.config.write_text(finished.config.read_text() + "skip_unreadable: true\nsystems: [isv]\n")
    row = finished.rows()[-1]
    assert row["eval_fta"] == 25
    assert row["eval_frr_with_fta"] == pytest.approx(25 + 0.75 * row["eval_frr"])
    for command, *options in (["run"], ["results"], ["analyze"], ["sweep", "--grid", "norm=none,zt"]):
        table = finished(command, *options).stdout
        assert "eval FRR with FTA" in table
        assert f"25.00  {row['eval_frr_with_fta']:17.2f}" in table


def test_without_eval_a_fusion_is_tested_on_its_cross_validated_scores(finished):
    for name in ("for_enrolling.csv", "for_probing.csv"):
        finished.append(f"dev/{name}", *(finished.protocol / "eval" / name).read_text().splitlines()[1:])
    shutil.rmtree(finished.protocol / "eval")
    keys = {
        "systems": "fusion,mrh",
        "fusion.systems": "gmm,mrh,isv,jfa",
        "norm": "none",
        "cohort.from_other_group": False,
    }
    experiment = Experiment(loading.load(str(finished.config), keys))
    finished("run", **keys)
    fusion = experiment.evaluation("fusion")
    ((held_out, _),) = fusion.decisions("dev")
    assert (held_out.score != fusion.trials("none", "dev").score).any()
    assert fusion.rows()[-1]["dev_eer"] == 100 * held_out.scores.eer
    assert fusion.resampled() == pytest.approx(100 * bootstrap.resample_eer(held_out, 100, np.random.default_rng(0)))


def test_rows_of_the_first_release_get_their_failure_rates(finished):
    folder = finished.paths("evaluate", "--system", "isv")[0]
    manifest = Manifest.read(folder)
    old = {"dev_eer": 1, "eval_hter": None, "dev_frr": 20, "dev_genuine": 5, "dev_impostor": 10, "dev_not_acquired": 5}
    files.write(folder / "zt.h5", {"figures": np.array(json.dumps(old).encode())}, {})
    replace(manifest, parts={"zt": {"digest": files.read(folder / "zt.h5")[0]["digest"]}}).write(folder)
    _, row, *_ = finished("results", "--system", "isv").stdout.splitlines()
    assert row.split()[-2:] == ["25.00", "40.00"]
