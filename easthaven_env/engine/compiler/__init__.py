"""How Numba compiles and caches the kernels. Code that writes kernels needs only `engine.jit`."""
