"""From a task to a trained readout and its scores, for every command that trains one."""
