"""The catalog of capabilities, and the one door that every call goes through."""
