"""The status page, in headless Chromium."""

import json
import urllib.request

import pytest

from browser import Browser
from harness import DAY, debezium, row, table_text, until


@pytest.fixture
def browser(tmp_path):
    made = Browser(tmp_path / "chromium")
    yield made
    made.close()


def visit(browser, site):
    browser.open(f"http://127.0.0.1:{site.port}/")
    until(lambda: browser.table("#tables"), "the page to draw itself")


def test_it_follows_the_service_and_shows_no_row_data(site, topic, browser):
    site.tables(table_text(topic))
    site.serve()
    visit(browser, site)
    assert browser.text("#state") == "Running" and browser.table("#tables")[0]["Active chains"] == "0"
    assert browser.table("#nodes") == []

    topic.send((key, debezium("c", key, row("private", key))) for key in range(1200))
    topic.send([(0, debezium("d", 1300, row("private", 0))), (0, None), (1, debezium("c", 1, row("a", "private")))])
    until(lambda: browser.table("#tables")[0]["History chains"] == "1", "the page to show the delete")
    until(lambda: browser.table("#tables")[0]["Rows"] == "1,200", "the page to show every row")
    until(lambda: "1,203 in all" in browser.text("#rate"), "the page to count every message")

    [table] = browser.table("#tables")
    assert (table["Table"], table["Changes"], table["Active chains"]) == ("t", "1,201", "1,199")
    assert table["Rate"] != "0/s" and "commit" in browser.text("#flush")
    assert browser.table("#rejected") == [{"Cause": "key", "Count": "1"}]
    assert browser.table("#skipped") == [{"Kind": "tombstone", "Count": "1"}]
    lags = [(p["Topic"], p["Partition"], p["Offset"], p["Lag"]) for p in browser.table("#partitions")]
    assert lags == [(topic.name, str(n), offset, "0") for n, offset in enumerate(["302", "301", "300", "300"])]
    assert "private" not in site.get("/status.json") + browser.text("body")


def test_it_shows_complete_days_and_keeps_its_place_on_a_phone(site, topic, browser):
    site.tables(table_text(topic))
    site.serve()
    browser.call("Emulation.setDeviceMetricsOverride", width=360, height=800, deviceScaleFactor=1, mobile=True)
    visit(browser, site)
    assert browser.table("#days")[0]["Watermark"] == "none yet"
    browser.evaluate("document.querySelector('#days').scrollLeft = 40")

    topic.send([(0, debezium("c", DAY + 300, row("a")))])
    site.call("wait", "t", "2024-10-04", "--timeout", 40)
    topic.insert([2])
    until(lambda: browser.table("#days")[0]["Late changes"] == "1", "the page to count the late change")
    [days] = browser.table("#days")
    assert (days["Watermark"], days["Complete through"]) == ("2024-10-04 16:05:00Z", "2024-10-04")
    assert browser.evaluate("document.querySelector('#days').scrollLeft") == 40


def test_the_charts_are_there_at_first_sight(site, topic, browser):
    site.tables(table_text(topic))
    site.serve()
    series = f"lag/{topic.name}/3"
    until(lambda: len(json.loads(site.get("/status.json"))["trend"].get(series, [])) >= 2, "two samples of the lag")
    visit(browser, site)
    points = browser.evaluate("[...document.querySelectorAll('#partitions polyline')].map(l => l.points.length)")
    assert len(points) == 4 and min(points) >= 3


def test_requests_add_no_samples(site, topic):
    site.tables(table_text(topic))
    site.serve()
    status = [json.loads(site.get("/status.json")) for _ in range(50)][-1]
    assert 1 <= len(status["trend"]["uptime"]) <= 1 + status["uptime_seconds"] / 5


def test_it_asks_only_its_own_port_and_breaks_no_rule(site, topic, browser):
    site.tables(table_text(topic))
    site.serve()
    visit(browser, site)
    home = f"http://127.0.0.1:{site.port}/"
    asked = {event["request"]["url"] for event in browser.heard("Network.requestWillBeSent")}
    assert asked - {"data:,"} == {home, f"{home}status.json"}
    assert browser.heard("Log.entryAdded") + browser.heard("Runtime.exceptionThrown") == []
    assert browser.evaluate("getComputedStyle(document.querySelector('main')).display") == "grid"

    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(home, timeout=5) as reply:
        policy = reply.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_a_problem_is_shown_as_text(site, closed_port, browser):
    site.config = site.folder / "<i>odd.conf"
    site.tables(table_text("orders"), at=closed_port)
    site.start()
    until(lambda: site.get("/healthz"), "the port to open")
    visit(browser, site)
    until(lambda: "<i>odd.conf" in browser.text("#problem"), "the page to name the config")
    assert browser.text("#state") == "Needs attention" and closed_port in browser.text("#problem")
    assert "not known" in browser.text("#lag")
    assert browser.evaluate("document.querySelectorAll('i').length") == 0


def test_it_says_when_the_service_is_gone_and_when_it_is_back(site, topic, browser):
    site.tables(table_text(topic))
    service = site.serve()
    visit(browser, site)
    site.stop(service)
    until(lambda: browser.text("#state") == "Not answering", "the page to notice")
    assert "has not answered since" in browser.text("#problem")

    site.serve()
    until(lambda: browser.text("#state") == "Running", "the page to recover")
    assert browser.text("#problem") == ""


def draw(browser, status):
    """Shows this report, and no other after it."""
    browser.evaluate(f"ask = async () => ({json.dumps(status)}); ask().then(show)")


def test_it_shows_a_clusters_nodes_and_no_negative_rate_when_one_leaves(site, cluster, topic, browser):
    site.tables(table_text(topic))
    cluster.configure(shards=2)
    nodes = cluster.nodes[:2]
    cluster.start(*nodes)
    visit(browser, nodes[0])

    def owners():
        """The shards by process, and whether it is the page's."""
        return {shown["Node"].split(":")[1]: shown["Shards"] for shown in browser.table("#nodes")}

    [first], [second] = (node.shards() for node in nodes)
    wanted = {f"{nodes[0].process.pid} (this one)": str(first), f"{nodes[1].process.pid}": str(second)}
    until(lambda: owners() == wanted, "the page to show both owners")
    assert "No owner" not in browser.text("#nodes") and "sums over the running nodes" in browser.text("footer")

    # The real report, but for what would take long to bring about.
    status = json.loads(nodes[0].get("/status.json"))
    status |= {"uptime_seconds": 20, "messages": 200}
    status["tables"][0]["changes"] = 0
    status["trend"] = {"uptime": [0, 5, 10, 15], "messages": [900, 1000, 0, 100], "changes/t": [9, 9, 9, 9]}
    status["cluster"] |= {
        "nodes": ["<i>n10", "<i>n9"],
        "shards": [
            {"shard": 0, "node": "<i>n10", "open": False, "problem": "<i>full"},
            {"shard": 1, "node": None, "open": False, "problem": None},
        ],
    }
    draw(browser, status)
    until(lambda: "No owner: shard 1" in browser.text("#nodes"), "the page to show the report")
    assert browser.table("#nodes") == [
        {"Node": "<i>n9", "Shards": "\N{EN DASH}", "Opening": "\N{EN DASH}", "Problem": "\N{EN DASH}"},
        {"Node": "<i>n10", "Shards": "\N{EN DASH}", "Opening": "0", "Problem": "shard 0: <i>full"},
    ]
    assert browser.evaluate("document.querySelectorAll('i').length") == 0
    assert browser.text("#rate .figure") == "20/s" and browser.table("#tables")[0]["Rate"] == "0/s"
    assert browser.heard("Runtime.exceptionThrown") == []
