"""Simulated longwall faces, with the true posture of every support.

`face.draw_face` builds a face as a mesh, and `scanner.SimulatedScanner` scans it. Whatever could
differ between makers, mines or scans is drawn at random. The numbers in this package are the
ranges of those draws, in metres and degrees.

A face is built in the seam's frame: x towards the coal, y along the face to the left, and z square
to the seam. A seed gives the same face only as long as the draws keep their order.
"""
