"""What every layer needs: checks, the compiled core, files, locks and plots."""
