"""The `easthaven` command, the speed benchmark and the studies."""
