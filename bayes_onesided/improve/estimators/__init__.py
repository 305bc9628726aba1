"""The value of each action, under each setting."""
