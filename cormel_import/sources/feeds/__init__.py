"""Read the smaller feeds: mail logs, GDELT, Twitter and graph messages."""
