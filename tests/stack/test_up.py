"""Installations of their own, from start to Ctrl-C."""

import ipaddress
import json
import socket

import psutil
import pytest

from rlweb.stack.processes import is_alive
from tests.builders import tiny
from tests.installation import Installation


def test_a_taken_port_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = Installation(tmp_path).command("up", "--port", port)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        f"Cannot listen on port {port}: address already in use. Choose another with --port."
    ]


@pytest.mark.ray
@pytest.mark.full
@pytest.mark.needs("redis-server")
def test_two_data_folders_train_side_by_side_and_ctrl_c_leaves_nothing(tmp_path_factory):
    with (
        Installation(tmp_path_factory.mktemp("redis")) as one,
        Installation(tmp_path_factory.mktemp("sqlite"), redis=False) as other,
    ):
        one.start(), other.start()
        assert "Redis        ready" in one.said()
        assert "no redis-server was found" in other.said()
        assert one.command("up", "--port=0").stderr.splitlines() == [
            f"rlweb is already running on {one.data}, at {one.url}."
        ]

        endless = one.launch(tiny(stop={}))
        assert one.wait(endless, lambda run: run["iteration"])["state"] == "running"
        assert other.train(tiny())["reason"] == "Reached iteration 2."
        assert one.run(endless)["state"] == "running"

        started = one.processes() + other.processes()
        addresses = set(listening_or_connected(started))
        assert len(addresses) > 10
        assert all(is_loopback(address.ip) for address in addresses), addresses
        ray_url = json.loads((one.data / "wiring.json").read_text())["ray_url"]
        no_token = {"Authorization": None}
        assert one.session.get(f"{ray_url}/api/jobs/", headers=no_token).status_code == 401

    assert (one.process.returncode, other.process.returncode) == (0, 0)
    assert [process for process in started if is_alive(process)] == []
    assert list(one.data.glob("runs/*/*/checkpoint-*.zip"))


def listening_or_connected(processes):
    for process in processes:
        try:
            for connection in process.net_connections("tcp"):
                yield connection.raddr or connection.laddr
        except psutil.NoSuchProcess:
            continue


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
