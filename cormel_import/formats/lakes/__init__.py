"""Read the current rows of Delta and Iceberg tables, through their logs."""
