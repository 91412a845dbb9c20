"""Engines and subscribers. Reached through entry points only, like any third party's."""
