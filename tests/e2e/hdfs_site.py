"""A site whose output and backups are on HDFS, where Hadoop's own client reads them."""

import json
import shutil
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

from faulty_proxy import faulty_proxy
from harness import Site, table_text

AS_ETL = 'user = "etl";'


class HdfsSite(Site):
    def __init__(self, folder, hdfs):
        super().__init__(folder)
        self.hdfs = hdfs
        # Each of these characters means something in a URL, or has to be encoded there.
        self.root = f"/{uuid.uuid4().hex}/仓库 a=b+c%41;&"

    def configure(self, *topics, web=None, hdfs=AS_ETL, table='partition = "none";', flush=""):
        self.tables(
            table_text(*topics, settings=table),
            top=f'backup = {{ dir = "{self.hdfs.uri}{self.root}/backups"; }};',
            flush=f"interval_s = 3600; {flush}",
        )
        self.use_hdfs(web, hdfs)

    def use_hdfs(self, web=None, hdfs=AS_ETL):
        """Moves the output of the config that was just written to HDFS."""
        text = self.config.read_text().replace("var/out", f"{self.hdfs.uri}{self.root}/out")
        self.config.write_text(f"{text}hdfs = {{ web = {json.dumps(web or self.hdfs.web)}; {hdfs} }};\n")

    def download(self):
        """Copies the output to where the methods of Site look for it."""
        shutil.rmtree(self.out, ignore_errors=True)
        self.hdfs.download(f"{self.root}/out", self.out)
        return self

    def temporary_files(self):
        return sorted(path.name for path in self.download().out.rglob("*.tmp"))


@contextmanager
def proxies(name_node):
    """Yields a proxy for the name node, which redirects to the other proxy, and that one, for the data node."""
    with faulty_proxy(name_node) as first, faulty_proxy(name_node) as second:
        forward = first.forward

        def forward_and_redirect(request):
            reply = forward(request)
            if reply.status == 307:
                target = urlsplit(reply.headers["location"])
                second.upstream = target.netloc
                reply.headers["location"] = f"{second.url}{target.path}?{target.query}"
            return reply

        first.forward = forward_and_redirect
        yield first, second
