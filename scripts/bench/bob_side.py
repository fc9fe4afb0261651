"""Runs under Bob's own Python: bob_side.py TASK IN.npz OUT.npz. It imports nothing of sessvar."""

import sys
import time

import numpy as np
from bob.learn.em import GMMMachine, GMMStats, ISVMachine, JFAMachine, linear_scoring


def ubm_of(given):
    ubm = GMMMachine(
        len(given["weights"]), update_means=True, update_variances=True, update_weights=True, max_fitting_steps=1
    )
    ubm.weights, ubm.means, ubm.variances = given["weights"], given["means"], given["variances"]
    return ubm


def stats_of(given, ubm):
    found = []
    for counts, first in zip(given["counts"].astype(float), given["first"], strict=True):
        stats = GMMStats(*ubm.means.shape)
        stats.n, stats.t, stats.sum_px = counts, counts.sum(), first + counts[:, None] * ubm.means
        found.append(stats)
    return found


def machine_of(given, ubm, iterations=1):
    U, V = (given[name].astype(float).reshape(ubm.means.size, given[name].shape[2]) for name in "UV")
    options = {"ubm": ubm, "em_iterations": iterations}
    machine = JFAMachine(U.shape[1], V.shape[1], **options) if V.size else ISVMachine(U.shape[1], **options)
    machine.U, machine.D = U, given["D"].ravel()
    if V.size:
        machine.V = V
    return machine


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def statistics(given):
    ubm = ubm_of(given)
    found, seconds = timed(lambda: [ubm.acc_stats(vectors) for vectors in given["features"]])
    return {"first": np.array([stats.sum_px for stats in found]), "seconds": seconds}


def em(given):
    ubm = ubm_of(given)
    _, seconds = timed(lambda: ubm.fit(np.concatenate(given["features"])))
    return {"means": ubm.means, "seconds": seconds}


def train(given):
    """One iteration, or one of each of JFA's phases. The M-steps are left out of the time, in Bob's favour."""
    ubm = ubm_of(given)
    machine, stats, spared = machine_of(given, ubm), stats_of(given, ubm), []

    def untimed(step):
        def run(*arguments):
            result, seconds = timed(lambda: step(*arguments))
            spared.append(seconds)
            return result

        return run

    for name in [name for name in dir(machine) if name.startswith("m_step")]:
        setattr(machine, name, untimed(getattr(machine, name)))
    _, seconds = timed(lambda: machine.fit(stats, given["owner"]))
    return {"U": machine.U, "D": machine.D, "seconds": seconds - sum(spared)}


def score(given):
    """Models from pairs of samples among the first `enrolled`, against each later sample."""
    ubm = ubm_of(given)
    stats, enrolled = stats_of(given, ubm), int(given["enrolled"])
    pairs, probes = [stats[i : i + 2] for i in range(0, enrolled, 2)], stats[enrolled:]
    if given["U"].size:
        machine = machine_of(given, ubm)
        models = [machine.enroll(pair) for pair in pairs]
        scores, seconds = timed(lambda: [[machine.score(model, [probe]) for probe in probes] for model in models])
    else:
        means = [(a.sum_px + b.sum_px + 4 * ubm.means) / (a.n + b.n + 4)[:, None] for a, b in pairs]
        scores, seconds = timed(lambda: linear_scoring(np.array(means), ubm, probes, frame_length_normalization=True))
    return {"scores": np.array(scores), "seconds": seconds}


def min_cllr(impostor, genuine):
    """By scikit-learn's isotonic regression: bob.measure 6.1.1 raises NotImplementedError for this one."""
    from sklearn.isotonic import IsotonicRegression

    sizes = np.array([len(impostor), len(genuine)])
    labels, weights = np.repeat([0.0, 1.0], sizes), np.repeat(0.5 / sizes, sizes)
    fitted = IsotonicRegression().fit_transform(np.concatenate([impostor, genuine]), labels, sample_weight=weights)
    return -weights @ np.log2(np.where(labels == 1, fitted, 1 - fitted))


def measure(given):
    import bob.measure
    from bob.measure.calibration import cllr

    dev, test = ((given[f"{group}_impostor"], given[f"{group}_genuine"]) for group in ("dev", "eval"))
    threshold = bob.measure.eer_threshold(*dev)
    far, frr = np.array([bob.measure.farfrr(*test, t) for t in [*test[1], np.inf]]).T
    ranked = [(row[~genuine], row[genuine]) for row, genuine in zip(given["matrix"], given["labels"], strict=True)]
    return {
        "threshold": threshold,
        "dev_eer": 50 * sum(bob.measure.farfrr(*dev, threshold)),
        "eval_hter": 50 * sum(bob.measure.farfrr(*test, threshold)),
        "eval_frr_at_far": 100 * frr[far <= 0.001].min(),
        "eval_min_dcf": (frr + 99 * far).min(),
        "eval_cllr": cllr(*test),
        "eval_min_cllr": min_cllr(*test),
        "eval_auc": bob.measure.roc_auc_score(*test, npoints=2000),
        "eval_rank_1": 100 * bob.measure.recognition_rate(ranked),
    }


def read_ubm(given):
    ubm = GMMMachine.from_hdf5(str(given["path"]))
    return {"log_likelihood": ubm.log_likelihood(given["vectors"]).sum()}


if __name__ == "__main__":
    task, source, target = sys.argv[1:]
    tasks = {function.__name__: function for function in (statistics, em, train, score, measure, read_ubm)}
    np.savez(target, **tasks[task](dict(np.load(source))))
