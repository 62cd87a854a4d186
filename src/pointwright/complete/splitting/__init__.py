"""Telling apart the objects in one dense view, also where they touch, lie on or hide each other.

`range_image` sorts the points into an image, `patches` cuts that into small flat pieces,
`regions` describes groups of those, and `merging` joins the groups that a classifier takes for
parts of one object. Lengths are in cells of the image, so any unit works.
"""
