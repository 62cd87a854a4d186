"""Labels a LAS file's ground with the cloth simulation filter (Zhang et al. 2016), at its defaults.

Run as `python cloth_filter.py SCAN OUT`. It imports nothing of pointwright's.
"""

import sys

import laspy
import numpy as np

if __name__ == "__main__":
    import CSF

    scan, cloth = laspy.read(sys.argv[1]), CSF.CSF()
    cloth.setPointCloud(scan.xyz - scan.header.mins)
    ground, others = CSF.VecInt(), CSF.VecInt()
    cloth.do_filtering(ground, others, False)
    classes = np.ones(len(scan), np.uint8)
    classes[np.array(ground, int)] = 2
    scan.classification = classes
    scan.write(sys.argv[2])
