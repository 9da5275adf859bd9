from bakery.cli.main import main

main()
