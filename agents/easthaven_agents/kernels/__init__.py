"""The agents' compiled code. It shares a folder because the kernel cache is keyed by folder."""
