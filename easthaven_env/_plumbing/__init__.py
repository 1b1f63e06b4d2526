"""What any program needs: argument checks, files, typed text and workers. Private."""
