"""How the shipped models are built."""
