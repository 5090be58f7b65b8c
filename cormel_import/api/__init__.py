"""One function per command. Each returns a result that the command line only prints."""
