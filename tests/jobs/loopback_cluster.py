"""Runs a Ray cluster of two nodes until standard input closes, and prints what a driver needs to join it."""

import json
import os
import sys
from pathlib import Path


def environment(home):
    """Keeps Ray on loopback and inside `home`."""
    # Without this file Ray asks the clouds' metadata addresses where it runs, even with usage stats off.
    (Path(home) / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
        "HOME": home,
        "RAY_TMPDIR": home,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this makes a node's address 127.0.0.1.
        "RAY_USAGE_STATS_ENABLED": "0",
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }


if __name__ == "__main__":
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # The process that would ask is not needed at all.
    assert hasattr(Node, "start_api_server")
    Node.start_api_server = lambda *_, **__: None

    node = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=node)
    try:
        cluster.add_node(**node)
        mode = {name: value for name, value in os.environ.items() if name == "RAY_AUTH_MODE"}
        print(json.dumps({"RAY_ADDRESS": cluster.address, **mode}), flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()
