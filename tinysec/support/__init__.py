"""What every part needs: errors, options, files, progress, workers and assets."""
