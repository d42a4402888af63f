"""The command line. Commands import their workflow when called, which keeps --help fast."""
