"""Define graph schemas and graph tables, which every source yields and every writer takes."""
