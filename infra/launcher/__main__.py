from wakeline.launcher.cli import main

main()
