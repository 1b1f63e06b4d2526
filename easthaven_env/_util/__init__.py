"""What any program needs: argument checks, files, a log and workers. Private."""
