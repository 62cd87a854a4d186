"""Shape completion: predicting the parts of an object that the sensor did not see.

`model.complete_objects` is the algorithm. `partial` and `scene` prepare its input, `inference` runs
the network, `reliability` judges the result, and `templates` fits a known mesh in its place.
"""
