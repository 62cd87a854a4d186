"""How the shipped general model is built."""
