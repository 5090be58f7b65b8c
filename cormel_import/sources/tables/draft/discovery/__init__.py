"""Find the tables in the files, folders and databases that a draft is made from."""
