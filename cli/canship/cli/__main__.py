from canship.cli.main import main

main()
