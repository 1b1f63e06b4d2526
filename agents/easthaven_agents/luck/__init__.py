"""Tell skill from luck in played games. The method is in docs/methods.md."""
