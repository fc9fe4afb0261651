"""The command line: parse, call, print. Heavy imports wait until a command runs."""

from sessvar_cli.cli import (
    data_commands,
    demo_command,
    evaluate_command,
    export_command,
    import_command,
    model_commands,
    stage_commands,
    study_commands,
    submit_command,
    work_commands,
)
from sessvar_cli.cli.root import main

main.add_section(
    "Getting started",
    [
        demo_command.demo,
        data_commands.init,
        data_commands.annotate,
        data_commands.protocol,
        import_command.import_,
        data_commands.check,
        study_commands.show,
    ],
)
main.add_section("Experiments", [stage_commands.run, work_commands.status, study_commands.sweep, submit_command.submit])
main.add_section("Stages, in pipeline order", [*stage_commands.STAGE_COMMANDS, evaluate_command.evaluate])
main.add_section(
    "Results", [work_commands.results, study_commands.analyze, study_commands.report, export_command.export]
)
main.add_section("Using a trained system", [model_commands.pack, model_commands.verify, model_commands.identify])
main.add_section("The work folder", [work_commands.path, work_commands.inspect, work_commands.gc])

__all__ = ["main"]
