from distgnn.cli.main import main

main()
