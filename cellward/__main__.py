from cellward.cli.main import run

run()
