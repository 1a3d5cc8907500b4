"""The `mmf` command. Modules here import the numerical stack only once a command runs."""
