from xenvdiff.cli.main import main

main()
