"""Tell a sync what a mapping owns in the database, and what its rejected rows stand for."""
