"""The alerts and the dashboard, on a real Prometheus that scrapes a single machine and a cluster."""

import json
import re
import shutil
import urllib.parse
import urllib.request

import pytest

import manual
from harness import ROOT, Site, Topic, table_text, until
from installed import output_of
from nodes import Cluster
from server_process import LOOPBACK, dependency, free_ports, is_listening, running

SHIPPED = ROOT / "deploy" / "prometheus"
DASHBOARD = json.loads((ROOT / "deploy" / "grafana" / "dashboard.json").read_text())
ALERTS = re.findall(r"alert: (\w+)", (SHIPPED / "alerts.yml").read_text())


class Prometheus:
    def __init__(self, port, single, nodes):
        self.port, self.single, self.nodes = port, single, nodes

    def ask(self, path, **parameters):
        url = f"http://{LOOPBACK}:{self.port}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as reply:
            return json.load(reply)["data"]

    def series(self, query):
        """The labels of each series in the answer."""
        return [found["metric"] for found in self.ask("query", query=query)["result"]]

    def values(self, query):
        return [float(found["value"][1]) for found in self.ask("query", query=query)["result"]]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """It has the shipped config, but for the targets and the intervals. Of the two nodes, one holds no shard."""
    site, model, topic = Site(tmp_path_factory.mktemp("single")), Site(tmp_path_factory.mktemp("cluster")), Topic()
    model.tables(table_text(topic))
    cluster = Cluster(model, size=2)
    cluster.configure(shards=1, backup_s=1)
    single, *nodes = (f"{LOOPBACK}:{each.port}" for each in [site, *cluster.nodes])
    site.tables(table_text(topic), top='backup = { dir = "var/backup"; interval_s = 1; };')
    config = shutil.copytree(SHIPPED, site.folder / "prometheus") / "prometheus.yml"
    config.write_text(config.read_text().replace("zipperd:9464", '", "'.join([single, *nodes])).replace("15s", "500ms"))
    [port] = free_ports(1)
    program = dependency("debian/prometheus/usr/bin/prometheus")
    flags = [f"--config.file={config}", f"--web.listen-address={LOOPBACK}:{port}", "--storage.tsdb.path=data"]
    try:
        site.serve()
        topic.insert([1])
        cluster.start()
        with running("Prometheus", [program, *flags], site.folder / "prometheus.log", lambda: is_listening(port)):
            server = Prometheus(port, single, nodes)
            until(lambda: len(server.series("count_over_time(zipperd_kafka_up[1m]) > 1")) == 3, "two scrapes of each")
            yield server
    finally:
        site.stop_all()
        cluster.stop_all()


def test_promtool_passes_the_cases_and_every_alert_fires_in_one():
    assert "SUCCESS" in output_of(dependency("bin/promtool"), "test", "rules", SHIPPED / "alerts_test.yml")
    firing = re.findall(r"alertname: (\w+)\n.*\n +exp_alerts:", (SHIPPED / "alerts_test.yml").read_text())
    assert set(firing) == set(ALERTS)


def test_every_alert_finds_its_series_and_the_labels_of_its_text(prometheus):
    [group] = prometheus.ask("rules")["groups"]
    assert [rule["name"] for rule in group["rules"]] == ALERTS
    for rule in group["rules"]:
        # A healthy service fails the comparison, so ask for what is compared.
        compared = re.split(r" (?:[<>]|==) ", rule["query"])[0]
        until(lambda compared=compared: prometheus.series(compared), rule["name"])
        found = prometheus.series(compared)
        assert set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])) <= set(found[0]), rule["name"]


def test_an_old_watermark_raises_its_alerts_and_nothing_else_does(prometheus):
    def raised():
        labels = (alert["labels"] for alert in prometheus.ask("alerts")["alerts"])
        return sorted((each["alertname"], each.get("instance", "")) for each in labels)

    wanted = [(name, at) for name in ("ZipperdProblem", "ZipperdWatermarkStuck") for at in ("", prometheus.single)]
    until(lambda: raised() == wanted, "each alert once for the cluster, and once for the single machine")
    problems = prometheus.series('ALERTS{alertname="ZipperdProblem"}')
    assert {(p["code"], p["table"], p["severity"]) for p in problems} == {("watermark_stuck", "t", "warning")}


def test_the_alert_has_each_problems_severity_as_the_manual_gives_it():
    listed = re.findall(
        r"^\| `(\w+)` \| (error|warning|info) \|", (manual.DOCS / "reference/problems.md").read_text(), re.M
    )
    rules = (SHIPPED / "alerts.yml").read_text()
    [warnings] = re.findall(r'if match "\^\((.*)\)\$"', rules)
    assert set(warnings.split("|")) == {code for code, severity in listed if severity == "warning"}
    assert set(re.findall(r'code!="(\w+)"', rules)) == {code for code, severity in listed if severity == "info"}


def filled(target, instances):
    return target["expr"].replace("$instance", "|".join(instances)).replace("$__rate_interval", "1m")


def test_every_query_of_the_dashboard_finds_its_series_and_the_labels_of_its_legend(prometheus):
    [picker] = (variable["query"] for variable in DASHBOARD["templating"]["list"] if variable["name"] == "instance")
    offered = prometheus.series(re.fullmatch(r"label_values\((\w+), instance\)", picker)[1])
    assert {labels["instance"] for labels in offered} == {prometheus.single, *prometheus.nodes}
    targets = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
    assert len(targets) > 10
    for target in targets:
        legend = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
        for instances in [prometheus.nodes] + [[prometheus.single]] * ("zipperd_shard" not in target["expr"]):
            query = filled(target, instances)
            until(lambda query=query: prometheus.series(query), query)
            lines = [tuple(labels[name] for name in legend) for labels in prometheus.series(query)]
            assert len(lines) == len(set(lines)), query


@pytest.mark.parametrize(
    ("title", "total"), [("Chains", 1), ("Shard owners", 1), ("Open shards by node", 1), ("Shards open on no node", 0)]
)
def test_a_panel_counts_the_cluster_once(prometheus, title, total):
    [[target]] = (panel["targets"] for panel in DASHBOARD["panels"] if panel["title"] == title)
    until(lambda: prometheus.values(f"sum({filled(target, prometheus.nodes)})") == [total], title)


def test_the_manual_lists_every_alert():
    [listed] = manual.tables(manual.DOCS / "getting-started/installing.md", "Prometheus and Grafana")
    assert [cells[0] for cells in listed] == ALERTS
