"""Plain functions on arrays of points: voxels, neighbours, sampling and local shape."""
