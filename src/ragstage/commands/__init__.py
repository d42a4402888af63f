"""What every command uses: shared options, the config file and the output streams."""
