"""A throwaway HDFS on loopback, with one data node. Every user may write below its root."""

import getpass
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from certificates import new_identity
from jvm import java, write_properties
from server_process import LOOPBACK, ServerError, free_ports, prepare, running, scratch_folder

MAIN = Path(__file__).with_name("HdfsCluster.java")
NAMESERVICE = "lake"
REALM = "EXAMPLE.COM"
KERBEROS_USER = "etl"


class Hdfs:
    """`uri` is the file system's name, and `web` has the WebHDFS address of each name node.

    Hadoop's own clients, such as Spark and Hive, need `client_settings` to find a pair of name nodes.
    """

    def __init__(self, folder: Path, name_nodes: int, scheme: str) -> None:
        self.folder = folder
        self.command_port, self.gateway_port, self.kdc_port, *ports = free_ports(3 + 2 * name_nodes)
        self.rpc_ports, self.web_ports = ports[:name_nodes], ports[name_nodes:]
        self.uri = f"hdfs://{NAMESERVICE}" if name_nodes > 1 else f"hdfs://{LOOPBACK}:{self.rpc_ports[0]}"
        self.web = [f"{scheme}://{LOOPBACK}:{port}" for port in self.web_ports]
        self.gateway = f"http://{LOOPBACK}:{self.gateway_port}"
        self.log = folder / "hdfs.log"
        self.certificate = folder / "certificate.pem"
        self.client_keytab = folder / "client.keytab"
        self.krb5_conf = folder / "krb5.conf"
        self.client_settings: dict[str, str] = {}
        if name_nodes > 1:
            self.client_settings = {
                "dfs.nameservices": NAMESERVICE,
                f"dfs.ha.namenodes.{NAMESERVICE}": ",".join(f"nn{i}" for i in range(name_nodes)),
                f"dfs.client.failover.proxy.provider.{NAMESERVICE}": (
                    "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
                ),
            }
            for i, port in enumerate(self.rpc_ports):
                self.client_settings[f"dfs.namenode.rpc-address.{NAMESERVICE}.nn{i}"] = f"{LOOPBACK}:{port}"

    def command(self, *words: object) -> str:
        """Runs one of the commands of HdfsCluster.java, such as ("dfs", "-chmod", "700", "/x")."""
        with socket.create_connection((LOOPBACK, self.command_port)) as connection:
            connection.sendall("\t".join(map(str, words)).encode() + b"\n")
            reply = connection.makefile(encoding="utf-8").read()
        if not reply.startswith("done:"):
            raise ServerError(f"HDFS failed to run {words}: {reply}\n{self.log.read_text(errors='replace')[-2000:]}")
        return reply.removeprefix("done:")

    def download(self, path: str, target: Path) -> Path:
        """Copies a file or a folder with Hadoop's own client, which does not use WebHDFS."""
        self.command("download", path, target.as_uri())
        return target


def _plain_settings(hdfs: Hdfs) -> dict[str, object]:
    return {
        "test.command.port": hdfs.command_port,
        "test.rpc.ports": ",".join(map(str, hdfs.rpc_ports)),
        "test.web.ports": ",".join(map(str, hdfs.web_ports)),
        **({"test.nameservice": NAMESERVICE} if hdfs.client_settings else {}),
        **hdfs.client_settings,
        "fs.defaultFS": hdfs.uri,
        "hadoop.tmp.dir": hdfs.folder / "tmp",
        "dfs.replication": 1,
        # With these two, even a small table has files of several blocks and listings of several batches.
        "dfs.blocksize": 1 << 20,
        "dfs.ls.limit": 5,
        "dfs.heartbeat.interval": "1s",
        "dfs.namenode.safemode.extension": 0,
        "dfs.client.failover.sleep.base.millis": 50,
        "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 20,
        "dfs.client.block.write.locateFollowingBlock.retries": 10,
    }


def _gateway_settings(hdfs: Hdfs) -> dict[str, object]:
    user = getpass.getuser()
    return {
        "httpfs.http.hostname": LOOPBACK,
        "httpfs.http.port": hdfs.gateway_port,
        f"hadoop.proxyuser.{user}.hosts": "*",
        f"hadoop.proxyuser.{user}.users": "*",
    }


def _secure_settings(hdfs: Hdfs) -> dict[str, object]:
    identity, keystore, password = new_identity(hdfs.folder), hdfs.folder / "keystore.p12", "keystore"
    export = ["openssl", "pkcs12", "-export", "-passout", f"pass:{password}"]
    prepare([*export, "-in", identity.key_and_certificate, "-out", keystore])
    tls = {"location": keystore, "type": "pkcs12", "password": password, "keypassword": password}
    (hdfs.folder / "ssl-server.xml").write_text(
        "<configuration>"
        + "".join(
            f"<property><name>ssl.server.keystore.{k}</name><value>{v}</value></property>" for k, v in tls.items()
        )
        + "</configuration>"
    )
    hdfs.krb5_conf.write_text(
        f"[libdefaults]\ndefault_realm = {REALM}\nudp_preference_limit = 1\n"
        "dns_canonicalize_hostname = false\ndns_lookup_kdc = false\nrdns = false\n"
        f'qualify_shortname = ""\n[realms]\n{REALM} = {{\nkdc = {LOOPBACK}:{hdfs.kdc_port}\n}}\n'
    )
    (hdfs.folder / "kdc").mkdir()
    keytab = hdfs.folder / "server.keytab"
    return {
        "test.kdc.port": hdfs.kdc_port,
        "test.kdc.client": KERBEROS_USER,
        "hadoop.security.authentication": "kerberos",
        "dfs.namenode.kerberos.principal": f"hdfs/{LOOPBACK}@{REALM}",
        "dfs.namenode.keytab.file": keytab,
        "dfs.datanode.kerberos.principal": f"hdfs/{LOOPBACK}@{REALM}",
        "dfs.datanode.keytab.file": keytab,
        "hadoop.http.authentication.type": "kerberos",
        "hadoop.http.authentication.kerberos.principal": f"HTTP/{LOOPBACK}@{REALM}",
        "hadoop.http.authentication.kerberos.keytab": keytab,
        "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
        "dfs.web.authentication.kerberos.principal": f"HTTP/{LOOPBACK}@{REALM}",
        "dfs.web.authentication.kerberos.keytab": keytab,
        "dfs.block.access.token.enable": "true",
        "dfs.data.transfer.protection": "authentication",
        "dfs.http.policy": "HTTPS_ONLY",
        "dfs.namenode.https-address": f"{LOOPBACK}:{hdfs.web_ports[0]}",
        "dfs.datanode.https.address": f"{LOOPBACK}:0",
    }


@contextmanager
def hdfs_cluster(*, ha: bool = False, gateway: bool = False, kerberos: bool = False) -> Iterator[Hdfs]:
    """`ha` gives two name nodes, of which the first is active, and `gateway` adds HttpFS.

    `kerberos` gives a KDC and one name node that speaks only HTTPS. It goes with neither of the others.
    """
    with scratch_folder("hdfs") as folder:
        hdfs = Hdfs(folder, 2 if ha else 1, "https" if kerberos else "http")
        settings = _plain_settings(hdfs)
        if gateway:
            settings |= _gateway_settings(hdfs)
        if kerberos:
            settings |= _secure_settings(hdfs)
        log_settings = {
            "log4j.rootLogger": "WARN,console",
            "log4j.appender.console": "org.apache.log4j.ConsoleAppender",
            "log4j.appender.console.layout": "org.apache.log4j.SimpleLayout",
        }
        for name in "log4j.properties", "httpfs-log4j.properties":
            write_properties(folder / name, log_settings)
        command = java("hdfs", str(MAIN), write_properties(folder / "hdfs.properties", settings), resources=folder)
        command.insert(1, "--add-opens=java.base/java.lang=ALL-UNNAMED")  # for HttpFS's XML library
        with running("HDFS", command, hdfs.log, lambda: b"HDFS is ready" in hdfs.log.read_bytes()):
            yield hdfs
