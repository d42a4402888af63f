from ragstage.cli.main import main

main()
