"""The three places: home, the list of cases, and the reader."""
