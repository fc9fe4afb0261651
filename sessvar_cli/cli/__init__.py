"""The command line: parse, call, print. Heavy imports wait until a command runs."""

import os

from sessvar_cli.cli import cluster, data, demo, deploy, evaluate, pipeline, studies, workfolder
from sessvar_cli.cli.root import main

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # workers get one BLAS thread each; a pool would idle

main.add_section(
    "Getting started", [demo.demo, data.init, data.annotate, data.protocol, data.import_, data.check, studies.show]
)
main.add_section("Experiments", [pipeline.run, pipeline.status, studies.sweep, cluster.submit])
main.add_section("Stages, in pipeline order", [*pipeline.STAGE_COMMANDS, evaluate.evaluate])
main.add_section("Results", [workfolder.results, studies.analyze, studies.report, data.export])
main.add_section("Using a trained system", [deploy.pack, deploy.verify, deploy.identify])
main.add_section("The work folder", [workfolder.path, workfolder.inspect, workfolder.gc])

__all__ = ["main"]
