"""What a packed model decides: thresholds, bounds, refusals, galleries and new sites."""

import csv
import io
import json
import math
import shutil
from itertools import combinations

import numpy as np
import pytest
from conftest import SHOTS, Study, face, sessvar
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from test_frozen import ARCHIVES, release  # noqa: F401

import sessvar_cli
from sessvar_cli import registry
from sessvar_cli.config.schema import Config
from sessvar_cli.deploy import pairs
from sessvar_cli.deploy.acquiring import Refused
from sessvar_cli.deploy.adapting import Site
from sessvar_cli.deploy.screening import Screen
from sessvar_cli.deploy.support import STEP, Support, empirical_bounds
from sessvar_cli.errors import UserError
from sessvar_cli.evaluation.rates import Scores
from sessvar_cli.evaluation.trials import Trials
from sessvar_cli.scoring.calibration import Calibration
from sessvar_cli.scoring.normalisation import Normaliser
from sessvar_cli.systems.matcher import Matcher


def simulated(rng, people, probes=5, apart=4.0, kinship=0.7):
    """Every probe against every model. Two people's trials share a part of their score."""
    probe_person = np.arange(people).repeat(probes)
    shared = np.triu(rng.normal(size=(people, people)), 1)
    means = kinship * (shared + shared.T) + apart * np.eye(people)
    scores = means[:, probe_person] + np.sqrt(1 - kinship**2) * rng.normal(size=(people, len(probe_person)))
    model, probe = np.indices(scores.shape).reshape(2, -1)
    return Trials(scores.ravel(), model, probe, np.arange(people), probe_person)


def support(trials, slope=1.0, offset=100.0):
    return Support.fit(trials, trials, Calibration(np.array([slope]), np.array(offset)))


@pytest.mark.parametrize(("people", "far"), [(8, 0.001), (20, 0.001), (20, 0.05), (60, 0.005)])
def test_the_rate_that_dev_shows_holds_on_new_people(rng, people, far):
    supports = [support(simulated(rng, people, kinship=0.95)) for _ in range(100)]
    thresholds = np.array([one.threshold(far) for one in supports])
    achieved = simulated(rng, 600, probes=1, kinship=0.95).scores.far(thresholds).mean()
    assert far / 2 < achieved < 1.2 * supports[0].shown(far)


def test_a_small_dev_gives_its_strictest_threshold_and_never_accepts_against_the_odds(rng):
    trials = simulated(rng, 10, apart=20)
    assert support(trials).least_far == pytest.approx(1 / (45 + 1))
    assert trials.scores.hter(support(trials).threshold(1e-9)) == 0
    assert support(trials, slope=2, offset=-30).threshold(0.001) == 15
    assert 0.4 < trials.scores.far(support(trials, slope=2, offset=-30).threshold(0.5)) <= 0.5


def test_a_fusion_takes_the_stricter_of_its_fitted_and_its_cross_validated_scores(rng):
    kind, harsh = simulated(rng, 30), simulated(rng, 30, kinship=0.7)
    harsh.score[:] += 1
    assert Support.fit(kind, harsh, None).threshold(0.05) == Support.fit(harsh, harsh, None).threshold(0.05)


@given(st.integers(0, 999), st.integers(3, 200), st.integers(3, 500), st.floats(0, 8))
def test_bounds_are_where_the_ratios_stop_beating_no_evidence(seed, genuines, impostors, apart):
    rng = np.random.default_rng(seed)
    genuine = rng.normal(apart**2 / 2, apart + 0.1, genuines)
    impostor = rng.normal(-(apart**2) / 2, apart + 0.1, impostors)

    def helps(level):
        misses = np.append(genuine, -np.inf) < level
        false_accepts = np.append(impostor, np.inf) >= level
        return misses.mean() + math.exp(level) * false_accepts.mean() <= min(1, math.exp(level))

    def walk(step):
        steps = 0
        while helps(0) and helps((steps + 1) * step):
            steps += 1
        return steps * step

    lower, upper = empirical_bounds(Scores.of(genuine, impostor))
    assert (lower, upper) == pytest.approx((walk(-STEP), walk(STEP)))
    assert -math.log(genuines + 1) <= lower <= 0 <= upper <= math.log(impostors + 1)


class Cosine:
    def enroll(self, samples, owner):
        return samples["vectors"]

    prepare = enroll

    def compare(self, models, probes):
        return models @ probes.T


def test_a_sites_trial_has_neither_its_people_nor_the_nearest_other_in_its_cohort(rng):
    site = Site(np.arange(9).repeat(3))
    vectors = rng.normal(size=(27, 6))
    scores, cohort = site.match(Matcher(Cosine(), Normaliser("s", 1, np.empty(0)), None, None), {"vectors": vectors})
    models, probes = vectors[site.enrols], vectors[~site.enrols]
    for (model, probe), score in np.ndenumerate(scores):
        own = model, site.probe_person[probe]
        others = probes[~np.isin(site.probe_person, own)] @ models[model], np.delete(models, own, 0) @ probes[probe]
        by_person = others[0].reshape(-1, 2)
        others = np.delete(by_person, by_person.mean(1).argmax(), 0), np.sort(others[1])[:-1]
        raw = models[model] @ probes[probe]
        assert score == pytest.approx(np.mean([(raw - one.mean()) / one.std(ddof=1) for one in others]), abs=1e-4)
    np.testing.assert_array_equal(cohort["z_probes"], probes)


def test_a_site_that_is_its_own_cohort_scores_as_strangers_to_it_do(rng):
    site = Site(np.arange(10).repeat(4))
    vectors = rng.normal(size=(10, 200))[site.person] + rng.normal(size=(40, 200))
    normaliser = Normaliser("s", 1, np.empty(0))
    held_out, cohort = site.match(Matcher(Cosine(), normaliser, None, None), {"vectors": vectors})
    matcher = Matcher(
        Cosine(), normaliser, cohort["t_models"], cohort["z_probes"], None, cohort["z_people"], of_site=True
    )
    enrolled = matcher.enroll({"vectors": vectors[site.enrols]}, None, np.full(10, -1))
    scores = matcher.compare(enrolled, matcher.against_cohort(vectors[~site.enrols]))
    assert site.trials(scores).scores.genuine.mean() > 0.7 * site.trials(held_out).scores.genuine.mean()


def save_people(folder, people, shots, draw=face):
    for person in people:
        (folder / f"p{person}").mkdir(parents=True)
        for shot in shots:
            Image.fromarray(draw(person, shot)).save(folder / f"p{person}/{shot}.png")
    return folder


@pytest.fixture(scope="module")
def model(reference, tmp_path_factory):
    """Calibrated on enough people to promise something."""
    root = tmp_path_factory.mktemp("model")
    shutil.copytree(reference.root, root / "study")
    keys = {"norm": "none", "features__position": 6, "ubm__components": 64}
    Study(root / "study")("pack", "--system", "gmm", "-o", root / "small.h5", **keys)
    sessvar(
        "pack", root / "small.h5", "--site", save_people(root / "dev", range(100, 160), range(3)), "-o", root / "m.h5"
    )
    return root / "m.h5"


def test_pack_says_what_to_expect_and_what_dev_cannot_show(finished):
    path = finished.root / "model.h5"
    strict = finished("pack", "--system", "gmm", "-o", path, norm="none")
    assert "strictest that dev supports, but may accept 14%" in strict.stderr
    trials = sessvar_cli.run(finished.config, {"systems": ["gmm"], "norm": "none"}).scores("eval")
    threshold = sessvar_cli.load(path).threshold
    assert f" {100 * (trials.score[trials.genuine] < threshold).mean():.2f}% of 32 trials" in strict.stdout
    loose = finished("pack", "--system", "gmm", "--far", "50%", "-o", path, norm="none")
    assert "too few" not in loose.stderr
    assert sessvar_cli.load(path).threshold < threshold


def test_pack_objects_to_chance_and_counts_failures_to_acquire(study):
    for number, file in enumerate(sorted(study.data.glob("p1[2-5]/*.png"))):
        Image.fromarray(face(12 + number % 2, 100 + number)).save(file)
    (study.data / "p12/5.png").write_bytes(b"")
    result = study("pack", "--system", "gmm", "-o", study.root / "model.h5", skip_unreadable="true")
    assert "no better than chance" in result.stderr
    assert "eval FRR with FTA" in result.stdout


def test_a_person_of_the_cohort_is_not_normalised_against_themselves(finished, monkeypatch):
    """Such a person scores as in a model whose cohort lacks them."""
    monkeypatch.setattr(
        "sessvar_cli.experiments.graph.select", lambda rows: [row | {"selected": row is rows[-1]} for row in rows]
    )
    first, second = finished.data / "p12/0.png", finished.data / "p12/1.png"

    def score(name):
        finished("pack", "--system", "gmm", "-o", finished.root / name, norm="s")
        verifier = sessvar_cli.load(finished.root / name)
        unknown = verifier.enroll(np.asarray(Image.open(first)))
        return verifier.verify(verifier.enroll(first), second).score, verifier.verify(unknown, second).score

    recognised, unrecognised = score("with.h5")
    for listed in finished.protocol.glob("eval/*.csv"):
        listed.write_text("".join(line for line in listed.read_text().splitlines(True) if "p12" not in line))
    assert recognised == pytest.approx(score("without.h5")[0], abs=1e-3)
    assert unrecognised < recognised


def test_pack_asks_for_a_fold(study):
    sessvar("init", study.data, "--cropped", "--folds", 2, "-o", study.root / "folded")
    assert "fold=N" in sessvar("pack", study.root / "folded/config.yaml", "-o", study.root / "m.h5", fails=True).stderr


def test_far_moves_the_threshold_and_a_gallery_raises_it(model, reference):
    verifier = sessvar_cli.load(model)
    assert verifier.threshold_for(0.1) < verifier.threshold_for(0.01) < verifier.threshold_for() == verifier.threshold
    assert verifier.threshold_for(0.5, people=25) == verifier.threshold_for(0.02)
    files = ("--enroll", reference.data / "p09/0.png", "--probe", reference.data / "p10/0.png", "--json")
    for text, far in (("99.9%", 0.999), ("0,01", 0.01)):
        verdict = json.loads(sessvar("verify", model, *files, "--far", text).stdout)
        assert verdict["threshold"] == verifier.threshold_for(far)
        assert verdict["accepted"] == (far > 0.5)
    for text in ("1", "0", "nan", "often"):
        assert "0.001 or 0.1%" in sessvar("verify", model, *files, "--far", text, fails=True).stderr
    with pytest.raises(UserError, match="between 0 and 1"):
        verifier.threshold_for(5)


def test_a_ratio_stops_at_its_bound_and_says_so(model, reference):
    same = ("--enroll", reference.data / "p09/0.png", "--probe", reference.data / "p09/0.png")
    verdict = json.loads(sessvar("verify", model, *same, "--json").stdout)
    assert verdict["at_bound"]
    assert 1 < verdict["likelihood_ratio"] <= 60 * 59 / 2 + 1
    assert "at the bound" in sessvar("verify", model, *same).stdout


def test_identify_answers_nobody_and_outlives_unusable_photos(model, tmp_path):
    gallery = save_people(tmp_path / "gallery", range(200, 208), range(2))
    (gallery / "p200/1.png").write_bytes(b"torn")
    for shot in range(2):
        Image.new("L", (36, 40), 90).save(gallery / f"p201/{shot}.png")
    (gallery / "p202/notes.txt").touch()
    probes = save_people(tmp_path / "probes", [203, 300], range(2, 8))
    answers = {}
    for person in ("p203", "p300"):
        words = [word for file in sorted((probes / person).iterdir()) for word in ("--probe", file)]
        result = sessvar("identify", model, "--gallery", gallery, *words)
        answers[person] = result.stdout.splitlines()[-1]
    assert answers["p203"].startswith("Identified: p203 ")
    assert answers["p300"].startswith("Identified: nobody ")
    assert answers["p300"].endswith("gallery of 7)")
    for named in ("p200/1.png", "p201/0.png: it is blank", "no usable sample: p201", "notes.txt"):
        assert named in result.stderr
    assert "threshold" not in result.stderr
    assert "so large a gallery" in sessvar("identify", model, "--gallery", gallery, *words, "--far", "0.01%").stderr
    for name in ("Ann Lee", "Ann\N{NO-BREAK SPACE}Lee"):
        shutil.copytree(gallery / "p203", gallery / name)
    assert "Ann" in sessvar("identify", model, "--gallery", gallery, *words, fails=True).stderr


def behind_a_grille(person, shot):
    """All of this site's photos share a pattern, and so look alike."""
    return (0.7 * face(person, shot) + 0.7 * face(999, 0) - 50).clip(0, 255).astype(np.uint8)


def test_a_gallery_shows_that_a_new_site_breaks_the_threshold_and_adapting_mends_it(model, tmp_path):
    site = save_people(tmp_path / "site", range(400, 440), range(3), behind_a_grille)
    gallery = save_people(tmp_path / "gallery", range(500, 530), [0], behind_a_grille)
    shutil.copy(site / "p400/0.png", site / "p400/copy.png")
    result = sessvar("pack", model, "--site", site, "--far", "1%", "-o", tmp_path / "site.h5")
    assert "p400/copy.png: it is a copy of" in result.stderr
    assert str(tmp_path).encode() not in (tmp_path / "site.h5").read_bytes()

    def false_accepts(path):
        listed = list(combinations(sorted(gallery.glob("*/*")), 2))
        return np.mean([decision.accepted for decision in sessvar_cli.load(path).verify_pairs(listed)])

    assert false_accepts(model) > 0.1
    assert false_accepts(tmp_path / "site.h5") < 0.03
    search = ("--gallery", gallery, "--probe", site / "p400/1.png")
    assert "does not hold for this gallery" in sessvar("identify", model, *search).stderr
    assert "does not hold" not in sessvar("identify", tmp_path / "site.h5", *search).stderr


def test_adapting_refuses_what_it_would_ignore_or_lose(model, reference, tmp_path):
    few = save_people(tmp_path / "few", range(3), range(2))
    output = ("-o", tmp_path / "new.h5")
    for words, message in (
        ((model, "--site", few, *output), "needs 8 people"),
        ((model, "--site", reference.data, "-o", model), "in place"),
        ((model, "--site", reference.data, "--set", "norm=z", *output), "no config to override"),
        ((model, *output), "add --site"),
        ((reference.config, "--site", reference.data, *output), "not written by sessvar"),
    ):
        assert message in sessvar("pack", *words, fails=True).stderr


@pytest.mark.parametrize("release", ARCHIVES[:1], indirect=True)
def test_a_model_of_the_first_release_says_what_it_lacks_and_can_be_adapted(release, tmp_path):  # noqa: F811
    folder = release / "packed/fusion-resized"
    files = ("--enroll", folder / "9-0.png", "--probe", folder / "9-4.png")
    assert "Pack it again" in sessvar("verify", folder / "model.h5", *files).stderr
    assert "pack it again" in sessvar("verify", folder / "model.h5", *files, "--far", "1%", fails=True).stderr
    sessvar("pack", folder / "model.h5", "--site", release / "study/data", "-o", tmp_path / "new.h5")
    assert sessvar("verify", tmp_path / "new.h5", *files, "--far", "5%").stderr == ""


@pytest.mark.parametrize(
    "text",
    [
        "a 1.png,b.png\n\nc.png,d.png",
        "\N{ZERO WIDTH NO-BREAK SPACE}Label;Probe;Enroll\r\n1;b.png;a 1.png\r\n0;d.png;c.png\r\n;;\r\n",
        "a 1.png\tb.png\nc.png\td.png\t\n",
        '"a 1.png", b.png\nc.png, d.png\n',
        '# of a.png and others\n"a 1.png" b.png\nc.png  d.png\n',
        "Pairs for March\n\nimg1,img2\na 1.png,b.png\nc.png,d.png\n",
    ],
)
def test_lists_of_pairs_as_people_save_them(tmp_path, text):
    (tmp_path / "pairs.csv").write_text(text)
    assert pairs.read(tmp_path / "pairs.csv") == [("a 1.png", "b.png"), ("c.png", "d.png")]


def test_no_pair_and_no_part_of_a_recording_is_passed_over(tmp_path):
    for name in ("#1.png", "a.png"):
        (tmp_path / name).touch()
    (listed := tmp_path / "pairs.txt").write_text("#1.png a.png\n")
    assert pairs.read(listed) == [("#1.png", "a.png")]
    for text, message in (
        ("a.png,b.png\nenroll,probe\nc.png,d.png\n", "above the header"),
        ("enroll,probe,start,end\na.wav,b.wav,0,4\n", "the column 'start'"),
        ("enroll,probe,Probe Channel\na.wav,b.wav,B\n", "the column 'probe_channel'"),
    ):
        listed.write_text(text)
        with pytest.raises(UserError, match=message):
            pairs.read(listed)


def test_a_gallery_says_what_it_merges_into_one_person(model, tmp_path):
    save_people(tmp_path / "staff", [1, 2], [0])
    for name, person in (("ann.png", 3), ("ann.bmp", 4)):
        Image.fromarray(face(person, 0)).save(tmp_path / name)
    log = sessvar("identify", model, "--gallery", tmp_path, "--probe", tmp_path / "ann.png").stderr
    assert "ann (ann.bmp, ann.png), staff (staff/p1, staff/p2)" in log


@pytest.mark.parametrize("listed", ["pairs.txt", [(np.ones((9, 9)), np.ones((9, 9)))]])
def test_pairs_must_be_of_paths(model, listed):
    with pytest.raises(UserError, match="path"):
        list(sessvar_cli.load(model).verify_pairs(listed))


def test_every_pair_gets_its_decision_or_its_refusal(model, tmp_path):
    save_people(tmp_path, [1, 2], range(2))
    (listed := tmp_path / "pairs.txt").write_text("p1/0.png p1/1.png\np1/0.png gone.png\np2\\0.png p1/1.png\n")
    result = sessvar("verify", model, "--pairs", listed, "--json", fails=True)
    same, gone, different = json.loads(result.stdout)
    verifier = sessvar_cli.load(model)
    for row, person in ((same, "p1"), (different, "p2")):
        assert (
            row["score"] == verifier.verify(verifier.enroll(tmp_path / person / "0.png"), tmp_path / "p1/1.png").score
        )
    assert not gone["accepted"]
    assert "gone.png: No such file" in gone["refused"]
    assert "1 of the 3 pairs" in result.stderr
    listed.write_text("1 p1/0.png p1/1.png\n")
    assert "pairs.txt:1: this is not a pair" in sessvar("verify", model, "--pairs", listed, fails=True).stderr
    assert "or else --pairs" in sessvar("verify", model, "--pairs", listed, "--probe", listed, fails=True).stderr


def test_blanks_and_noise_get_a_reason_and_no_decision(model, reference, tmp_path, rng):
    verifier = sessvar_cli.load(model)
    verifier.enroll(*(face(person, shot) for person in range(600, 610) for shot in range(SHOTS)))
    ramp = np.linspace(0, 255, 40)[:, None] * np.ones(36)
    for image, reason in ((np.zeros((40, 36)), "blank"), (rng.uniform(0, 255, (48, 40)), "noise"), (ramp, "smoother")):
        with pytest.raises(Refused, match=reason):
            verifier.enroll(image)
    Image.new("L", (36, 40), 255).save(tmp_path / "white.png")
    words = ("--enroll", reference.data / "p09/0.png", "--probe", tmp_path / "white.png", "--json")
    result = sessvar("verify", model, *words, fails=True)
    assert "white.png: it is blank" in result.stderr
    assert json.loads(result.stdout)["accepted"] is False


def screen_of(shared, name, config):
    """Learnt from some of a set's training samples. It takes arrays; and some of eval's samples come with it."""
    modality = registry.modality(config.modality)

    def some(listed, count):
        with (shared / "data" / name / "protocol" / listed).open() as file:
            rows = list(csv.DictReader(file))
        rows = rows[:: len(rows) // count]
        return [(shared / "data" / name / row["path"]).read_bytes() for row in rows], [r["subject_id"] for r in rows]

    contents, people = some("train/for_background_model.csv", 60)
    screen = Screen.fit(modality.traits, [modality.measure(modality.decode(c), None, config) for c in contents], people)
    ordinary, _ = some("eval/for_probing.csv", 10)
    return lambda array: screen.objection(modality.measure(modality.from_array(array), None, config)), ordinary


def test_real_faces_pass_and_other_pictures_do_not(shared, rng):
    objection, ordinary = screen_of(shared, "atnt", Config(cropped=True))
    assert not any(objection(np.asarray(Image.open(io.BytesIO(data)))) for data in ordinary)
    for grain in (1, 2, 4, 8):
        clouds = gaussian_filter(rng.normal(size=(112, 92)), grain)
        assert objection((128 + 40 * clouds / clouds.std()).clip(0, 255))
    for data in ordinary:
        assert objection(gaussian_filter(np.asarray(Image.open(io.BytesIO(data))), 2.5))
    assert "no face" in objection(np.roll(np.asarray(Image.open(io.BytesIO(ordinary[0]))), 40, axis=1))


def test_real_speech_passes_and_hiss_scraps_and_telephones_do_not(shared, rng):
    soxr = pytest.importorskip("soxr")
    soundfile = pytest.importorskip("soundfile")
    objection, ordinary = screen_of(shared, "librispeech", Config(modality="speech"))
    for wave, _ in map(soundfile.read, map(io.BytesIO, ordinary)):
        assert objection(wave) is None
        assert "bandwidth" in objection(soxr.resample(soxr.resample(wave, 16000, 8000), 8000, 16000))
        assert objection(wave + rng.normal(0, wave.std() / 5, len(wave)))  # 14 dB above the hiss
        assert "too little speech" in objection(wave[max(0, wave.argmax() - 2000) :][:4000])
    assert "noise" in objection(0.01 * rng.normal(size=48000))
    time = np.arange(64000) / 16000
    assert "siren" in objection(np.append(0.3 * np.sin(2 * np.pi * (900 * time + 100 * np.sin(19 * time))), wave))
