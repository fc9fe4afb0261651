"""What a sweep chooses, and keeping its choice."""

import json
import shutil

import pytest
import yaml
from conftest import sessvar

from sessvar_cli.config import loading, syntax
from sessvar_cli.experiments import editing, sweep
from sessvar_cli.reporting import studies


def swept(point, risk, **more):
    row = {"system": "isv", "norm": "zt", "dev_eer": risk, "eval_hter": None, "dev_risk": risk, "selected": False}
    return row | {"point": point, "dev_genuine": 1000} | more


def test_a_setting_is_judged_over_every_split_and_no_split_is_chosen():
    risks = {("easy", 2): 1, ("easy", 4): 2, ("easy", 8): 0, ("hard", 2): 30, ("hard", 4): 20}
    rows = [swept({"protocol": p, "isv.n_x": n}, risk, test_keys=["protocol"]) for (p, n), risk in risks.items()]
    rows.append(swept({"protocol": "hard", "isv.n_x": 8}, None, test_keys=["protocol"], impossible="too large"))
    assert sweep.winners(rows) == {"isv.n_x": 4}


def test_a_setting_that_drops_trials_does_not_win():
    dropping = swept({"face.height": 96}, 30, dev_eer=0, dev_fta=30, dev_frr_with_fta=30)
    rows = [dropping, swept({"face.height": 80}, 5, dev_fta=0, dev_frr_with_fta=5)]
    assert sweep.winners(rows) == {"face.height": 80}
    table = studies.swept(rows, {"face.height": [96, 80]})
    assert table.rows[0][table.header.index("dev FTA")] == "30.00"


def test_protocols_are_chosen_between_only_if_their_trials_are_the_same(finished):
    def run(name, listed):
        other = shutil.copytree(finished.protocol, finished.root / name)
        (other / listed).write_text("".join((other / listed).read_text().splitlines(True)[:-3]))
        return finished("sweep", "--system", "isv", "--grid", f"protocol={finished.protocol},{other}").stdout

    fewer_probes = run("a", "dev/for_probing.csv")
    assert "protocol changes the trials" in fewer_probes
    assert "Chosen" not in fewer_probes
    assert " *\n" not in fewer_probes
    assert "protocol:" in run("b", "train/for_background_model.csv").partition("# Chosen on dev")[2]


def test_a_grid_that_changes_nothing_says_so(finished):
    assert "jfa.n_y changes nothing" in finished.error("sweep", "--system", "isv", "--grid", "jfa.n_y=2,3")
    assert "jfa.n_y changes nothing" in finished.error("sweep", "--system", "isv", "--grid", "jfa.n_y=2")
    assert "Chosen" not in finished("sweep", "--system", "isv", "--grid", "evaluation.far=0.1,0.2").stdout
    partly = finished("sweep", "--system", "isv", "--grid", "jfa.n_y=2,3", "--grid", "norm=none,zt")
    assert "jfa.n_y changes nothing" in partly.stderr


def test_the_choice_is_kept_in_the_variants_too(finished):
    own = "# mine\nvariants:\n  v: {system: isv, isv: {n_x: 3}}  # also mine\nsystems: [v]\n"
    finished.config.write_text(finished.config.read_text() + own)
    rows = json.loads(finished("sweep", "--grid", "isv.n_x=1,2", "--keep", "--json").stdout)
    best = next(row for row in rows if row["selected"])
    assert finished.rows()[-1]["threshold"] == best["threshold"]
    assert own.replace("3", str(best["point"]["isv.n_x"])) in finished.config.read_text()


def test_a_bundled_config_is_never_changed():
    assert "extends: paper" in sessvar("sweep", "paper", "--grid", "isv.n_x=1,2", "--keep", fails=True).stderr


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only this",
        "seed: 3 # a\nisv:\n  # b\n  n_x: 40 # c\nnorm: 'zt'",
        "\ufeffisv: {N_X: 40, passes: 2} # é\r\nsystems:\r\n- gmm # a\r\n# b\r\n- jfa # c\r\nseed: 3\r\n",
        "---\n  isv.n_x: 1\n  ubm:\n    vectors:   # a\n  seed: 3\n...\n# end\n",
        '{"seed": 3, "isv": {"n_x": 5}} # a\n',
    ],
)
def test_keeping_changes_values_and_loses_nothing(tmp_path, text):
    path = tmp_path / "c.yaml"
    path.write_bytes(text.encode())
    path.chmod(0o640)
    chosen = {"isv.n_x": 7, "norm": "s", "systems": ["isv", "mrh"], "ubm.vectors": 9, "ubm.variance_floor": 1e-5}
    expected = loading.load(str(path), chosen)
    editing.keep(path, chosen)
    kept = path.read_bytes().decode()
    assert loading.load(str(path)) == expected
    assert all(line[line.index("#") :] in kept for line in text.splitlines() if "#" in line)
    assert (syntax.parse(text, "") or {}).keys() <= syntax.parse(kept, "").keys()
    assert kept.count("\r\n") == (kept.count("\n") if "\r" in text else 0)
    assert path.stat().st_mode & 0o777 == 0o640
    assert yaml.safe_load(kept)
