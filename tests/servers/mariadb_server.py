"""A throwaway MariaDB on loopback, with a row binlog. Its user is `root`, with no password."""

from collections.abc import Iterator
from contextlib import contextmanager

import pymysql

from server_process import LOOPBACK, free_ports, prepare, running, scratch_folder, unprivileged


@contextmanager
def mariadb_server() -> Iterator[int]:
    """Yields the server's port."""
    [port] = free_ports(1)
    with scratch_folder("mariadb") as folder:
        as_user = unprivileged(folder)
        storage = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M", "--skip-name-resolve"]
        prepare([*as_user, "mariadb-install-db", *storage, "--auth-root-authentication-method=normal"])
        command = [
            *as_user,
            "/usr/sbin/mariadbd",
            *storage,
            f"--bind-address={LOOPBACK}",
            f"--port={port}",
            f"--socket={folder}/mariadb.sock",
            "--server-id=1",
            "--log-bin=mysql-bin",
            "--binlog-format=ROW",
            "--character-set-server=utf8mb4",
            "--default-time-zone=+08:00",
            "--innodb-lock-wait-timeout=300",
        ]
        with running("MariaDB", command, folder / "mariadb.log", lambda: accepts_logins(port)):
            yield port


def accepts_logins(port: int) -> bool:
    try:
        pymysql.connect(host=LOOPBACK, port=port, user="root").close()
    except pymysql.OperationalError:
        return False
    return True
