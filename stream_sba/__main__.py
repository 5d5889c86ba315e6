from stream_sba.cli.main import main

main(prog_name="stream-sba")
