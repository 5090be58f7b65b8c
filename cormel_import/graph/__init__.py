"""Graph tables: what every reader yields and every writer takes."""
