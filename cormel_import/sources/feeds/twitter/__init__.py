"""Build a graph of accounts and tweets from saved responses of the Twitter API."""
