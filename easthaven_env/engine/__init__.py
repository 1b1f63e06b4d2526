"""The compiled core. Kernels check nothing: callers validate first. See docs/internals.md."""
