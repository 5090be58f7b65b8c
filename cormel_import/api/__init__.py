"""One function for each command. It takes the command's options, and returns a typed result.

The command line only parses arguments for these functions, and prints what they return.
"""
