from glyphgate.cli.main import main

main()
