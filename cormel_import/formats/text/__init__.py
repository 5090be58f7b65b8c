"""Parse and escape text: dates, delimited tables, JSON and XML."""
