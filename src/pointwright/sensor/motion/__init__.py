"""Where the sensor was, and when."""
