"""The command line: parse, call, print. Heavy imports wait until a command runs."""

import os

from sessvar_cli.cli import pipeline, workfolder
from sessvar_cli.cli.root import main

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # workers get one BLAS thread each; a pool would idle

main.add_section("Stages, in pipeline order", pipeline.STAGE_COMMANDS)
main.add_section("Experiments", [pipeline.run, pipeline.status, workfolder.results])
main.add_section("The work folder", [workfolder.path, workfolder.inspect])

__all__ = ["main"]
