from rcjax.cli import main

main()
