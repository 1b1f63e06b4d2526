"""The `easthaven` command, play for people, and the speed benchmark."""
