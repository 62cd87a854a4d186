"""How the shipped street model is built."""
