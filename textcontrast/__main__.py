from textcontrast.cli import main

main()
