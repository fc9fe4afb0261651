import gzip
import json
import tarfile

import numpy as np
import pytest
from conftest import sessvar
from hypothesis import given
from hypothesis import strategies as st

from sessvar_cli.errors import UserError
from sessvar_cli.formats import bulk, score_writing, scorefiles, trial_lists, trial_text
from sessvar_cli.formats.trial_lists import Side

# model, probe, the probe's person, score. At the EER threshold of 0.5, one of three genuine trials is rejected.
TRIALS = [("ann", "a1", "ann", 0.9), ("ann", "b1", "bo", 0.6), ("ann", "a2", "ann", 0.4)]
TRIALS += [("bo", "a1", "ann", -0.1), ("bo", "b1", "bo", 0.8), ("bo", "a2", "ann", 0.2)]
KALDI, KEY = "{m} {p} {s}", "{m} {p} {target}"
BOB = "probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score\n", "{p},{t},{m}1,{m},{s}"


def text(*layout, trials=TRIALS):
    """A header, if any, and a line for each trial."""
    *header, line = layout
    lines = []
    for model, probe, true, score in trials:
        genuine = model == true
        labels = {"target": "target" if genuine else "nontarget", "tgt": "tgt" if genuine else "imp"}
        labels |= {"one": int(genuine), "sign": 2 * genuine - 1}
        numbers = {"s": score, "comma": str(score).replace(".", ","), "d": -score}
        lines.append(line.format(m=model, p=probe, t=true, **labels, **numbers) + "\n")
    return "".join([*header, *lines])


@pytest.fixture
def saved(tmp_path):
    def save(content, name="scores"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return save


@pytest.fixture(params=["by line", "in bulk"])
def route(request, monkeypatch):
    if request.param == "in bulk":
        monkeypatch.setattr(trial_text, "LARGE", 0)


def evaluated(*arguments):
    """The row, and what else was said."""
    result = sessvar("evaluate", *arguments, "--json", "--set", "evaluation.resamples=100")
    (row,) = json.loads(result.stdout)
    return row, result.stderr


def error(*arguments):
    return sessvar("evaluate", *arguments, fails=True).stderr


def assert_the_trials(path, keys=()):
    (file,) = scorefiles.load_labelled([path], keys)
    assert file.score.tolist() == [score for *_, score in TRIALS]
    assert file.genuine.tolist() == file.trials().genuine.tolist() == [model == true for model, _, true, _ in TRIALS]


@pytest.mark.parametrize(
    "layout",
    [
        BOB,
        (
            "\ufeffGenuine score table\r\nSCORE;Probe reference id;bio_ref_reference_id;\r\n",
            "{comma};{t};{m};\r\n;;;\r",
        ),
        ("score, probe_subject_id, bio_ref_subject_id\n# a note\n", '{s}, "{t}", {m} '),
        ("{m} {t} {p} {s}",),
        ("{m} {m}1 {t} {p} {s}",),
        ("# a note\n\n", "  {m}   {t}\t{p} {s} "),
        ("#ann ann a0 0.1\n", "{m} {t} {p} {s}"),
        ("{m} Lee\t{t} Lee\t{p}\t{s}",),
        ("{sign} {s}",),
        ("{one}.0e+00 {s}",),
        ("{s} {target}",),
        ("{m} {p} {s} {target}",),
        ("{m} {p} {s} {one}",),
        ("{m} {p} {one} {s}",),
        ("{one} {m} {p} {s}",),
        ("Run 2;;;;\n", ";{m};{p};{one};{comma}"),
        ("{m},{p},{s},{tgt}",),
        ("label score\n", "{one} {comma}"),
        ("model,probe,label,distance\n", "{m},{p},{one},{d}"),
    ],
)
def test_layouts_with_labels(saved, route, layout):
    assert_the_trials(saved(text(*layout)))


@pytest.mark.parametrize(
    ("scores", "key"),
    [
        ((KALDI,), (KEY,)),
        ((KALDI,), ("{m} {p} {tgt}",)),
        (("{s} {m} {p}",), ("{one} {m} {p}",)),
        (("{m},{p},{s}",), ("The key\nenrol;test;label\n", "{m};{p};{one}")),
        (
            ("modelid\tsegmentid\tside\tLLR\n", "{m}\tcall\t{p}\t{s}"),
            ("modelid\tsegmentid\tside\ttargettype\tgender\n", "{m}\tcall\t{p}\t{target}\tf"),
        ),
    ],
)
def test_layouts_with_a_key(saved, route, scores, key):
    assert_the_trials(saved(text(*scores)), [saved(text(*key, trials=TRIALS[::-1]), "key")])


def test_archives(saved, tmp_path):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(saved(text(*BOB)), "scores")
    assert_the_trials(tmp_path / "a.tar.gz")
    (tmp_path / "a.gz").write_bytes(packed := gzip.compress(text(*BOB).encode()))
    assert_the_trials(tmp_path / "a.gz")
    (tmp_path / "a.gz").write_bytes(packed[:-12])
    assert "damaged archive" in error("--dev", tmp_path / "a.gz")


@pytest.mark.parametrize("line", ["{p},{t},{m}1,{m},{s}", "{m} {t} {p} {s}"])
def test_a_large_tidy_file_is_not_read_line_by_line(tmp_path, monkeypatch, line):
    monkeypatch.setattr(trial_text, "LARGE", 0)
    monkeypatch.delattr(trial_text.TrialText, "_by_line")
    (path := tmp_path / "it's [a]*=b.zst").write_text(text(BOB[0] if "," in line else "", line))
    (tmp_path / "it's a2=b.zst").write_text("another file")
    assert_the_trials(path)


@given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from([*" \t,\"'#\r\n\xa0e-_", "", "nan"])), max_size=2))
@pytest.mark.parametrize("layout", [BOB, ("{m} {p} {s} {target}",)])
def test_both_routes_read_a_spoilt_file_alike(tmp_path_factory, layout, changes):
    content = list(text(*layout))
    for place, piece in changes:
        content[-1 - place % 100] = piece
    (path := tmp_path_factory.mktemp("spoilt") / "scores").write_bytes("".join(content).encode())
    outcomes = []
    for large in (0, 1000):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(trial_text, "LARGE", large)
            try:
                file = scorefiles.load(path)
                outcomes.append([(file.describe(row), str(file.score[row])) for row in range(len(file))])
            except UserError as fault:
                outcomes.append(str(fault).partition(" is ")[0])
    assert outcomes[0] == outcomes[1]


def test_scores_are_written_without_loss(tmp_path, rng):
    scores = np.append(rng.normal(size=99) * 10.0 ** rng.integers(-9, 9, 99), np.nan).astype(np.float32)
    labels = bulk.Coded([("-1",), ("1",)], np.arange(100, dtype=np.int32) % 2)
    bulk.write(tmp_path / "scores", [labels, scores], " ")
    assert np.array_equal(scorefiles.load(tmp_path / "scores").score.astype(np.float32), scores, equal_nan=True)


def test_people_with_numbers_are_not_taken_for_labels_however_the_file_is_sorted(saved):
    lines = (f"{m} {p % 10} probe-{p} {m == p % 10:d}.5\n" for m in range(10) for p in range(2000))
    assert scorefiles.load(saved("".join(lines))).genuine.sum() == 2000


def test_ids_are_text_and_failures_to_acquire_are_kept(saved):
    row, _ = evaluated("--dev", saved("007 007 a 2.5\n7 7 b 0.5\n007 7 b 1.5\n7 007 a -1\n7 NA c NaN"))
    assert (row["dev_eer"], row["threshold"], row["dev_not_acquired"]) == (50, 1, 1)


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (text(*BOB) * 2, "6 of the lines repeat"),
        (text("{m} {t} {p} {s}") + "ann ann a1 0.9", "1 of the lines repeat"),
        (text("probe_attack_type," + BOB[0], "," + BOB[1]) + "print,x,ann,ann1,ann,0.01", "1 rows are attacks"),
        (text("Run 1\n", "{m} {p} {s} {target}"), "without the title or header 'Run 1'"),
    ],
)
def test_lines_that_are_left_out_are_named(saved, route, content, word):
    row, said = evaluated("--dev", saved(content))
    assert (row["dev_genuine"], row["dev_impostor"], row["dev_eer"]) == (3, 3, pytest.approx(100 / 3))
    assert word in said


def test_four_columns_may_hold_several_models_of_a_person(saved):
    row, said = evaluated("--dev", saved(text("{m} {t} {p} {s}") + text("{m} {t} {p} {s}1")))
    assert row["dev_genuine"] == 6
    assert "several models" in said


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a a p 1\na b p", "scores:2: expected 4 columns"),
        ("a a p 1\na b p high", "scores:2: 'high' is not a number"),
        ("a a p 1\na b p inf", "not a finite number"),
        ("a a p 1\na b p -inf", "for a failure to acquire, write nan"),
        ("a a p 1", "both genuine and impostor"),
        (text(*BOB) + "p,,m,ann,1", "scores:8: an id or a label is empty"),
        ("ann Ann p 1\nann ben q 0", "the same person as"),
        ("002 2 p 0.9\n002 3 q 0.1\n10 10 r 0.8", "zeros"),
        (text(KALDI), "--trials"),
        (text("{m} {p} {one} {s}") + "bo b2 2 0.5", "scores:7: '2' is no known label"),
        ("1 0.5\n0 0.25\n-1 0.1", "both 0 and -1"),
        ("1 1\n0 1\n0 0", "ambiguous"),
        ("0 0 p 0.9\n0 1 q 0.2\n1 0 p 0.1\n1 1 q 0.8", "'label model probe score' or 'claimed_id true_id probe score'"),
        (text("{m} {t} {s} {s}"), "not a score file"),
        ("u u Y 0.9\nu v N 0.1\nw v Y 0.8\nw u N 0.2", "not a score file"),
        (text(KEY), "not a score file"),
        ("", "not a score file"),
        (BOB[0], "holds no trials"),
        (text(*BOB) + "a1,ann,ann1,ann,0.7", "'ann1 a1' is repeated, with different scores"),
        (text("label," + BOB[0], "1," + BOB[1]), "contradicts its people"),
        (text("{m} {t} {p} {d}", trials=TRIALS[:2] + TRIALS[3:]), "--distances"),
    ],
)
def test_bad_score_files(saved, route, content, message):
    assert message in error("--dev", saved(content))


def test_distances_are_negated_when_the_user_says_so(saved):
    separable = TRIALS[:2] + TRIALS[3:]
    (file,) = scorefiles.load_labelled([saved(text("{sign} {d}", trials=separable))], distances=True)
    assert file.score.tolist() == [score for *_, score in separable]
    with pytest.raises(UserError, match="Leave out --distances"):
        scorefiles.load_labelled([saved(text("{sign} {s}", trials=separable))], distances=True)


@pytest.mark.parametrize(
    ("scores", "key", "message"),
    [
        (text(KALDI, trials=TRIALS[:4]), text(KEY), "2 of the 6 trials in .* have no score, such as 'bo b1'"),
        (text(*BOB, trials=TRIALS[:4]), text("{m}1 {p} {target}"), "2 of the 6 trials"),
        (text(KALDI), text(KEY) + "ann a1 nontarget", "repeated, with different labels"),
        (text("{m} {p} {s} target"), text(KEY), "'ann b1' has one label in"),
        (text("{sign} {s}"), text(KEY), "does not name its models and probes"),
        (text(KALDI), text(KALDI), "not a trial list"),
    ],
)
def test_scores_and_keys_must_agree(saved, scores, key, message):
    with pytest.raises(UserError, match=message):
        scorefiles.load_labelled([saved(scores)], [saved(key, "key")])


@pytest.mark.parametrize("line", [KALDI, "{m} {p} {s} {target}", "{m} {t} {p} {s}"])
def test_only_the_trials_of_a_key_count(saved, line):
    row, said = evaluated("--dev", saved(text(line)), "--trials", saved(text(KEY, trials=TRIALS[1:5]), "key"))
    assert (row["dev_genuine"], row["dev_impostor"], row["dev_eer"]) == (2, 2, 50)
    assert "2 of its 6 scores are in no trial list, such as 'ann a1'" in said


def test_a_file_that_no_key_is_about_needs_its_own_labels(saved):
    dev, keys = saved(text(KALDI, trials=TRIALS[:3]), "dev"), [saved(text(KEY, trials=TRIALS[:3]), "key")]
    _, test = scorefiles.load_labelled([dev, saved(text("{m} {p} {s} {target}", trials=TRIALS[3:]))], keys)
    assert test.genuine.tolist() == [False, True, False]
    with pytest.raises(UserError, match="in no trial list"):
        scorefiles.load_labelled([dev, saved(text(KALDI, trials=TRIALS[3:]))], keys)


@pytest.mark.parametrize(
    ("added", "warnings"),
    [([-999] * 3, 1), ([-1e9], 1), ([-999] * 300, 1), ([-99, -99, 99, 99], 2), ([-20], 0), ([7, 7, "nan"], 0)],
)
def test_numbers_that_stand_for_failures_are_named(saved, rng, added, warnings):
    lines = [f"{label} {rng.normal(2 * label)}" for label in (0, 1) * 100] + [f"0 {score}" for score in added]
    _, said = evaluated("--dev", saved("\n".join(lines)))
    assert said.count("write nan") == warnings


def test_one_key_may_serve_dev_and_eval(saved):
    paths = [saved(text(KALDI, trials=TRIALS[:3]), "dev"), saved(text(KALDI, trials=TRIALS[3:]), "eval")]
    dev, test = scorefiles.load_labelled(paths, [saved(text(KEY), "key")])
    assert (dev.genuine.tolist(), test.genuine.tolist()) == ([True, False, True], [False, True, False])


def test_people_are_found_from_labels_only_where_there_is_no_doubt(saved):
    line = "{m} {p} {s} {target}"
    assert scorefiles.load(saved(text(line))).trials().people == 2
    assert scorefiles.load(saved(text(line) + "ann c1 0.1 nontarget")).trials().anonymous
    assert scorefiles.load(saved(text(line) + "a1 a2 0.1 nontarget")).trials().anonymous


def test_two_systems_are_joined_by_id(saved):
    first = scorefiles.load(saved(text(*BOB)))
    second = scorefiles.load(saved(text("{m}1 {p} {d}", trials=TRIALS[::-1]), "second"))
    assert np.array_equal(second.aligned_with(first), -first.score)
    with pytest.raises(UserError, match="no score for 3 of the 6 trials, such as 'bo1 a1'"):
        scorefiles.load(saved(text("{m}1 {p} {s}").replace("bo1", "cy1"), "other")).aligned_with(first)
    with pytest.raises(UserError, match="has one label in"):
        scorefiles.load(saved(text("{sign} {s}", trials=TRIALS[::-1]), "other")).aligned_with(first)


@given(*[st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, unique=True)] * 2)
def test_trials_are_found_as_in_a_dict(own, wanted):
    def sides(pairs, ids):
        return [Side(np.array(index), ids) for index in zip(*pairs, strict=True)]

    found = trial_lists.TrialList("key", *sides(own, list("abcdef")), None).find(*sides(wanted, list("bcdefg")))
    rows = {pair: row for row, pair in enumerate(own)}
    assert found.tolist() == [rows.get((model + 1, probe + 1), -1) for model, probe in wanted]


@pytest.mark.parametrize("layout", [BOB, ("{m} {t} {p} {s}",), ("{m} {p} {one} {s}",), ("{sign} {s}",)])
def test_a_score_file_can_be_written_and_read_again(saved, tmp_path, layout):
    score_writing.write(tmp_path / "again", scorefiles.load(saved(text(*layout))))
    assert_the_trials(tmp_path / "again")


def test_a_doubtful_reading_as_bobs_columns_is_announced(saved):
    _, said = evaluated("--dev", saved("u u near 0.9\nu v far 0.1\nv v near 0.8\nv u mid 0.2"))
    assert "read as Bob's 'claimed true probe score'" in said


def test_lines_are_written_in_order(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH", 300_000)
    codes = rng.integers(0, 10, 400_000, np.int32)
    bulk.write(tmp_path / "digits", [bulk.Coded([(digit,) for digit in "0123456789"], codes)], " ")
    assert np.array_equal(np.fromfile(tmp_path / "digits", np.uint8)[::2] - ord("0"), codes)
