"""Read inputs from S3, by copying the objects that a command needs to a temporary folder."""
