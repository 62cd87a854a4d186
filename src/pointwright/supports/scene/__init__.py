"""Simulated longwall faces.

A face is built in the seam's frame: x towards the coal, y along the face to the left, z square to
the seam. Whatever a maker, a mine or a surveyor could have done otherwise is drawn at random.
"""
