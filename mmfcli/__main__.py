from mmfcli.cli.process import main

main()
