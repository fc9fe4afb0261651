"""The order of a submission's jobs, which a small cluster can keep by luck."""

import json
from pathlib import Path

import pytest


@pytest.mark.parametrize("options", [("--system", "plda", "--system", "gmm"), ("--grid", "features.n_dct=8,9")])
def test_every_job_waits_for_all_that_it_reads(study, options):
    folder = Path(study("submit", "--dry-run", *options).stdout.strip())
    jobs = json.loads((folder / "jobs.json").read_text())
    submitted = {name for job in jobs for name in job["artifacts"]}
    made_by_then = {}
    for job in jobs:
        made_by_then[job["name"]] = set(job["artifacts"]).union(*(made_by_then[name] for name in job["after"]))
        assert submitted & set(job["reads"]) <= made_by_then[job["name"]], job["name"]
