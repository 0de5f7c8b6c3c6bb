"""The status page, in headless Chromium."""

import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from browser import Browser
from harness import DAY, debezium, row, table_text, until
from problem_list import problems


@pytest.fixture
def browser(tmp_path):
    made = Browser(tmp_path / "chromium")
    yield made
    made.close()


BACKUP = 'backup = { dir = "var/backup"; };'
GREEN = "rgb(23, 117, 63)"
PHONE, DESKTOP = {"width": 360, "height": 640, "mobile": True}, {"width": 1280, "height": 720, "mobile": False}


class Proxy(ThreadingHTTPServer):
    """Stands between the page and a service. `answer` is a status and a document to give for status.json."""

    def __init__(self, site):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.site, self.port, self.answer = site, self.server_port, None


class ProxyHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = self.server.answer if self.path == "/status.json" else None
        code, body = (answer[0], json.dumps(answer[1])) if answer else (200, self.server.site.get(self.path))
        self.send_response(code)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(site):
    with Proxy(site) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def is_green(browser):
    return browser.evaluate("getComputedStyle(document.querySelector('#state')).color") == GREEN


def says_all_is_well(browser):
    """Either of the two ways to say so."""
    return is_green(browser) or "the files are current" in browser.text("body")


def is_on_screen(browser, selector):
    return browser.evaluate(
        f"""(element => {{
            const box = element.getBoundingClientRect();
            return element.checkVisibility() && box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth;
        }})(document.querySelector({json.dumps(selector)}))"""
    )


def serve_healthy(site, topic, browser, through):
    """Returns the report that the page shows in green."""
    site.tables(table_text(topic), top=BACKUP)
    site.serve()
    visit(browser, through)
    until(lambda: is_green(browser) and "the files are current" in browser.text("#unflushed"), "a green page")
    assert browser.text("#problems") == ""
    return json.loads(site.get("/status.json"))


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
    until(lambda: "<i>odd.conf" in browser.text("#problems"), "the page to name the config")
    assert browser.text("#state") == "Needs attention" and closed_port in browser.text("#problems")
    assert browser.text("#lag .figure") == "unknown" and not says_all_is_well(browser)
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


def test_dead_letters_come_first_with_their_table_and_next_step(site, topic, browser):
    serve_healthy(site, topic, browser, site)
    topic.send([(0, debezium("c", 1, row("a", "private")))])
    until(lambda: "dead_letters" in browser.text("main > :first-child"), "the problem to be at the top")
    [problem] = problems(site, "dead_letters")
    shown = [browser.text(f"#problems [data-key='dead_letters t'] .{part}") for part in ("table", "message", "action")]
    assert shown == ["t", problem["message"], problem["action"].replace("`", "")]
    assert browser.text("#state") == "Needs attention" and not says_all_is_well(browser)
    assert "private" not in browser.text("body")

    site.call("rejected", "discard")
    until(lambda: "dead_letters" not in browser.text("main"), "the problem to end")


def listed(code, table, severity="warning"):
    message = f"this is wrong with {table}, and it takes as many words to say so as most of the real messages take"
    return {"code": code, "severity": severity, "table": table, "message": message, "action": message}


def test_of_forty_tables_the_one_in_trouble_is_on_the_first_screen(site, topic, browser, proxy):
    names = [f"trade_order_{number:02}" for number in range(40)]
    site.tables(*(table_text(topic, name=name, settings=f'source = "shop.{name}";') for name in names))
    site.serve()
    topic.send([(0, debezium("c", 1, row("a", "no number"), table=names[37]))])
    visit(browser, proxy)
    item = f"#problems [data-key='dead_letters {names[37]}']"

    def check_screens():
        for screen in (PHONE, DESKTOP):
            browser.call("Emulation.setDeviceMetricsOverride", deviceScaleFactor=1, **screen)
            assert browser.evaluate("document.documentElement.scrollWidth") <= screen["width"]
            assert is_on_screen(browser, item) and browser.text(f"{item} .table") == names[37]

    until(lambda: browser.text(item), "the page to show the problem")
    check_screens()
    assert browser.table("#tables")[0]["Table"] == names[37]

    # A more severe problem that every table has does not bury it.
    status = json.loads(site.get("/status.json"))
    status["problems"][:0] = [listed("intake_stalled", name, "error") for name in names]
    proxy.answer = (200, status | {"messages": 76})
    until(lambda: "76 in all" in browser.text("#rate"), "the page to show this status")
    assert "and 38 more" in browser.text("#problems summary")
    check_screens()
    browser.evaluate("document.querySelector('#problems summary').click()")
    proxy.answer = (200, status | {"messages": 77})
    until(lambda: "77 in all" in browser.text("#rate"), "a refresh")
    assert all(f"wrong with {name}" in browser.text("#problems details") for name in names)


def test_unread_messages_and_unknown_lag_are_never_shown_as_current(site, topic, browser, proxy):
    status = serve_healthy(site, topic, browser, proxy)

    def show(total, up=True, **first_partition):
        kafka = status["kafka"] | {"up": up}
        kafka["partitions"] = [kafka["partitions"][0] | first_partition, *kafka["partitions"][1:]]
        status["messages"] += 1
        proxy.answer = (200, status | {"lag": total, "kafka": kafka})
        until(lambda: f"{status['messages']} in all" in browser.text("#rate"), "a refresh")
        assert not says_all_is_well(browser)
        first = browser.table("#partitions")[0]
        return browser.text("#lag .figure"), first["Lag"], first["Behind"]

    assert show(3000, lag=3000, lag_seconds=90) == ("3,000", "3,000", "90 s")
    assert browser.text("#backlog") == browser.text("#unflushed .note") == "3,000 messages unread"
    assert show(3000, lag=3000, lag_seconds=None) == ("3,000", "3,000", "unknown")
    assert "unknown age" in browser.text("#lag")
    assert show(None, lag=None, lag_seconds=None) == ("unknown", "unknown", "unknown")
    assert show(0, up=False) == ("unknown", "unknown", "unknown")


def test_advice_is_listed_but_needs_no_attention(site, topic, browser, proxy):
    status = serve_healthy(site, topic, browser, proxy)
    proxy.answer = (200, status | {"problems": [listed("no_backup", None, "info")]})
    until(lambda: "info: no_backup" in browser.text("#problems"), "the page to show the advice")
    assert browser.text("#state") == "Running" and not is_green(browser)


def test_an_http_error_or_a_foreign_answer_makes_the_figures_stale(site, topic, browser, proxy):
    status = serve_healthy(site, topic, browser, proxy)
    for answer, cause in [((502, status | {"messages": 77}), "HTTP 502"), ((200, {"login": 1}), "not a status")]:
        proxy.answer = answer
        until(lambda cause=cause: cause in browser.text("#problem"), "the page to name the cause")
        assert browser.text("#state") == "Not answering" and not says_all_is_well(browser)
        assert "0 in all" in browser.text("#rate")
    proxy.answer = None
    until(lambda: is_green(browser), "the page to recover")


def test_the_selection_lasts_while_the_page_changes_around_it_and_under_it(site, topic, browser, proxy):
    status = serve_healthy(site, topic, browser, proxy)
    status["tables"] = [status["tables"][0] | {"name": name} for name in ("a", "b", "c")]

    def show(*shown):
        status["messages"] += 500
        proxy.answer = (200, status | {"problems": shown})
        until(lambda: f"{status['messages']:,} in all" in browser.text("#rate"), "a refresh")
        return browser.evaluate("getSelection().toString()")

    def select(selector):
        text = f"document.querySelector({json.dumps(selector)}).firstChild"
        browser.evaluate(f"getSelection().setBaseAndExtent({text}, 0, {text}, {text}.length)")

    show(listed("new_field", "b"))
    select("#problems .action")
    assert show(listed("topic_missing", "a", "error"), listed("new_field", "b")) == listed("new_field", "b")["action"]
    select("#tables [data-key=c] td")
    assert show(listed("new_field", "c")) == "c"
    assert [shown["Table"] for shown in browser.table("#tables")] == ["c", "a", "b"]
    assert show() == "c" and [shown["Table"] for shown in browser.table("#tables")] == ["a", "b", "c"]
    select("#rate .note")
    assert show() == "2,500 in all"


def draw(browser, status):
    """Shows this report, and no other after it."""
    browser.evaluate(f"ask = async () => ({json.dumps(status)}); refresh()")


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
