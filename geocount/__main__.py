from geocount.cli import main

main()
