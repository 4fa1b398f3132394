"""The vector type in which kernels are written, its functions, and the kernel cache."""
