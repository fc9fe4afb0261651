from sessvar_cli.cli import main

main(prog_name="sessvar")
