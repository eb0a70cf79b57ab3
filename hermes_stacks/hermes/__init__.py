"""What each Hermes version reads, supports and gets wrong, and the two files that it is given."""
