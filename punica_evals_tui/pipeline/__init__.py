"""The stages of mlops.yaml: what is wrong with them, and running them."""
