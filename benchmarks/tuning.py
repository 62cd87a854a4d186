"""Importing this, before NumPy, sets up the benchmark's process as the command sets up its own."""

import pointwright as pw

pw.tune_process()
