"""The built-in agents, and other libraries' models as policies."""
