"""The roof supports of a longwall face: simulating and measuring them."""
