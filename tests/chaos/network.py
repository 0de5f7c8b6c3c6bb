"""A network namespace for each node, with one link to Kafka and another to the storage and the catalog."""

import os
import socket
import subprocess

from harness import until

KAFKA, STORAGE = "10.1.0.1", "10.2.0.1"


def ip(arguments, launcher=()):
    subprocess.run([*launcher, "/usr/sbin/ip", *arguments.split()], check=True)


def give_servers_their_addresses():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this with ./dev chaos, which isolates it"
    ip("link set lo up")
    for server in KAFKA, STORAGE:
        ip(f"address add {server} dev lo")


class Namespace:
    def __init__(self, number):
        self.number = number
        self._holder = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", "unshare", "--net", "sleep", "infinity"])
        path = f"/proc/{self._holder.pid}/ns/net"
        until(lambda: os.readlink(path) != os.readlink("/proc/self/ns/net"), "the namespace")
        self.launcher = ["nsenter", f"--net={path}", "setpriv", "--pdeathsig", "KILL"]
        ip("link set lo up", self.launcher)
        for server in KAFKA, STORAGE:
            link = self._link(server)
            ip(f"link add {link} type veth peer name {link} netns {self._holder.pid}")
            for end, launcher in (1, ()), (2, self.launcher):
                ip(f"address add {self._address(server, end)}/24 dev {link}", launcher)
                ip(f"link set {link} up", launcher)
            ip(f"route add {server} via {self._address(server, 1)}", self.launcher)

    def _link(self, server):
        return f"node{self.number}-{server.split('.')[1]}"

    def _address(self, server, end):
        return f"{server.removesuffix('.0.1')}.{self.number}.{end}"

    def set_link(self, server, is_up):
        """The node gets no error at first. Its packets are just lost."""
        ip(f"link set {self._link(server)} {'up' if is_up else 'down'}")

    def set_replies(self, server, arrive):
        """Requests on open connections still reach the server."""
        ip(f"route {'delete' if arrive else 'add'} blackhole {self._address(server, 2)}")

    def close(self):
        self._holder.kill()
        self._holder.wait()
