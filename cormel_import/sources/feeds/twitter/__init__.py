"""Saved answers of the Twitter API: who follows whom, and who says what about whom."""
