"""Training, model files and the neighbourhood operations that networks are written against."""
