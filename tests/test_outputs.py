"""An artifact's content must not change while its key stays, or users' work folders would hold stale results.

After raising a stage's `version`, record the outputs anew: SESSVAR_RECORD_OUTPUTS=1 scripts/test tests/test_outputs.py
"""

import json
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
from conftest import Study
from test_frozen import ARCHIVES

from sessvar_cli.workspace import files

RECORD = Path(__file__).with_name("outputs.json")


def outline(folder):
    """A few projections of each dataset, which rounding hardly moves. For a row of results, its fields."""
    found = {}
    for path in sorted(folder.glob("*.h5")):
        for name, array in files.read(path)[1].items():
            if name == "figures":
                found[name] = sorted(json.loads(array.item()))
            elif array.dtype.kind in "fiu" and name != "resampled":
                values = np.nan_to_num(array.astype(float)).ravel()
                found[name] = found.get(name, 0) + np.abs([np.abs(values).sum(), values @ values, values.size])
    return {name: np.asarray(value).tolist() for name, value in found.items()}


@pytest.fixture
def study(tmp_path):
    """The frozen release's images, whose bytes no library's version can change."""
    with tarfile.open(ARCHIVES[0]) as archive:
        wanted = [one for one in archive if one.name.startswith("study/") and "/work" not in one.name]
        archive.extractall(tmp_path, wanted, filter="data")
    return Study(tmp_path / "study")


def outlines(study):
    study("run")
    study("extract")
    study("analyze", "--system", "isv")
    return {f"{path.parent.name}/{path.name}": outline(path) for path in sorted(study.work.glob("*/*/"))}


def changed(found, recorded):
    def differs(new, old):
        return new != (old if isinstance(old[0], str) else pytest.approx(old, rel=2e-3, abs=1e-6))

    return [
        name
        for name in found.keys() & recorded.keys()
        if found[name].keys() != recorded[name].keys()
        or any(differs(found[name][dataset], old) for dataset, old in recorded[name].items())
    ]


def test_no_output_changes_under_its_old_key(study):
    found, recorded = outlines(study), json.loads(RECORD.read_text())
    assert not changed(found, recorded), "raise the version of the earliest of these stages"
    if os.environ.get("SESSVAR_RECORD_OUTPUTS"):
        RECORD.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(one)}' for name, one in found.items()) + "\n}\n")
    else:
        assert found.keys() == recorded.keys(), "keys have changed: record the outputs anew"


def test_such_a_change_is_caught(study, monkeypatch):
    monkeypatch.setattr("sessvar_cli.frontend.tan_triggs.SIGMAS", (1.0, 2.5))
    study("preprocess")
    found = {f"preprocess/{path.name}": outline(path) for path in study.paths("preprocess")}
    assert len(changed(found, json.loads(RECORD.read_text()))) == 2
