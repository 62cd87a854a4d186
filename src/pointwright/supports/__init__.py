"""Measuring the roof supports of a longwall face, and simulating such a face.

Start at `face.fit_face`, which turns labelled points into the posture of each support.
`survey.check_face` then compares the postures with the mine's limits. `scan` reads and labels
a scan, and calls these two.

The fits work in metres. A frame is a (3, 3) array whose unit rows point towards the coal (x), to
the left along the face (y) and up (z). "Ahead" means towards the coal. `sd` is a standard
deviation. Each tuned number is a constant at the top of the module that uses it, and its name
ends in its unit if it has one. The allowances for errors were set on simulated faces.
"""
