"""Results for people to look at: HTML pages, PNG pictures and the text of a survey.

A `scene.Scene` holds coloured points and a camera. `scan_scene` builds one from scans and
`face_page` from a survey. `page` writes a scene as HTML, and `plots` as a PNG.
"""
