"""How the package uses the processor: compiled kernels, SIMD instructions and threads."""
