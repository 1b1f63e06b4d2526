"""A real Ray cluster of two nodes that talks to nothing but the loopback address.

By default Ray opens a socket towards a public DNS server to learn its own address, and its API
server queries cloud metadata addresses. This switches the first off and never starts the second.
`ray start` and `rllib_ppo.py --ray local` keep Ray's defaults, so no test runs them.
"""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

LOOPBACK = "127.0.0.1"


class LocalRay:
    def __init__(self, nodes: Any) -> None:
        self._nodes = nodes
        quick_to_notice_a_dead_node = {
            "health_check_initial_delay_ms": 1000,
            "health_check_period_ms": 1000,
            "health_check_failure_threshold": 3,
        }
        self._add(
            include_dashboard=False, no_monitor=True, _system_config=quick_to_notice_a_dead_node
        )
        self._second = self._add()
        self.address: str = nodes.address

    def _add(self, **options: Any) -> Any:
        # Ray asks Google's metadata server about any TPU that it finds, unless told there is none.
        return self._nodes.add_node(
            num_cpus=1, resources={"TPU": 0}, node_ip_address=LOOPBACK, **options
        )

    def replace_second_node(self) -> None:
        """Kill the second node with whatever it is running, and start another."""
        self._nodes.remove_node(self._second, allow_graceful=False)
        self._second = self._add()


@contextmanager
def local_ray() -> Iterator[LocalRay]:
    # Not pytest's folder: Ray's socket paths must be short.
    folder = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
    with folder as home, pytest.MonkeyPatch.context() as patch:
        # Despite its name, this switch works on Linux too. At 0, Ray takes the loopback address
        # for its own and does not find one by opening a socket towards a public DNS server.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("RAY_TMPDIR", home)
        patch.setenv("HOME", home)
        patch.delenv("RAY_ADDRESS", raising=False)

        from ray._private import node, ray_constants
        from ray.cluster_utils import Cluster

        assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its switches were set"
        # With the dashboard and usage statistics off, this server would still start, query cloud
        # metadata addresses and report that statistics are off. Tasks and actors do not need it.
        patch.setattr(node.Node, "start_api_server", lambda *args, **kwargs: None)
        nodes = Cluster()
        try:
            yield LocalRay(nodes)
        finally:
            nodes.shutdown()
