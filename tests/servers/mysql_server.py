"""A throwaway MySQL 8 on loopback, with compressed transactions in its binlog. Its user is `root`, with no password."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from mariadb_server import accepts_logins
from server_process import LOOPBACK, dependency, free_ports, prepare, running, scratch_folder, unprivileged


@contextmanager
def mysql_server(gtids: bool = False) -> Iterator[int]:
    """Yields the server's port."""
    [port] = free_ports(1)
    with scratch_folder("mysql") as folder:
        # A copy, because the checkout may be in a home folder that the server's user cannot enter.
        unneeded = shutil.ignore_patterns("include", "man", "terminfo", "*.a")
        home = shutil.copytree(dependency("mysql"), folder / "mysql", ignore=unneeded, symlinks=True)
        mysqld = [
            *unprivileged(folder),
            f"{home}/bin/mysqld",
            "--no-defaults",
            f"--basedir={home}",
            f"--datadir={folder}/data",
            "--default-authentication-plugin=mysql_native_password",
        ]
        prepare([*mysqld, "--initialize-insecure"])
        command = [
            *mysqld,
            f"--bind-address={LOOPBACK}",
            f"--port={port}",
            f"--socket={folder}/mysql.sock",
            "--mysqlx=OFF",
            "--secure-file-priv=NULL",
            "--server-id=1",
            "--log-bin=mysql-bin",
            "--binlog-transaction-compression=ON",
            "--default-time-zone=+08:00",
            "--innodb-lock-wait-timeout=300",
            *(["--gtid-mode=ON", "--enforce-gtid-consistency=ON"] if gtids else []),
        ]
        with running("MySQL", command, folder / "mysql.log", lambda: accepts_logins(port)):
            yield port
