"""Fetch events from Elasticsearch or OpenSearch, page by page and in the order of their times."""
