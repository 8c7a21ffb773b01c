"""Events come from here: from files, other standards, the simulator, replay and load."""
