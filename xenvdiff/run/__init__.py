"""Starts runs of the user's code, in a child process or in this one."""
