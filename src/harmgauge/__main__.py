from harmgauge.cli.main import main

main()
