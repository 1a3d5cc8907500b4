from mmfcli.cli.main import main

main()
