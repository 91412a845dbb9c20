from punica_evals_tui.hub.running.early_stop import guards_of as guards_of  # OLD
