"""The list of problems: what starts each one, that it lasts across restarts, and what ends it."""

import json
import shutil

from harness import insert, table_text, until
from problem_list import problems


def block_flushes(site):
    """Puts a file where the table's data files belong."""
    obstacle = site.out / "t" / "_store"
    shutil.rmtree(obstacle, ignore_errors=True)
    obstacle.parent.mkdir(exist_ok=True)
    obstacle.write_text("")
    return obstacle


def test_the_list_is_empty_when_all_is_well(site):
    site.table(top='backup = { dir = "var/backup"; };')
    site.load([insert(1), insert(2), insert(1)])
    assert json.loads(site.call("status", "--json").stdout)["problems"] == []
    assert site.call("status").stdout.startswith("The service is not running")


def test_a_failing_flush_is_listed_everywhere_until_one_succeeds(site, topic):
    service = site.serve_without_flushing(table_text(topic))
    obstacle = block_flushes(site)
    topic.insert([1])
    site.wait_for_changes(1)
    site.call("flush", code=1)
    [problem] = problems(site, "flush_failing")
    assert set(problem) == {"code", "severity", "table", "message", "action"}
    assert (problem["severity"], problem["table"]) == ("error", None) and str(obstacle) in problem["message"]
    assert site.call("status").stdout.startswith(f"error: flush_failing: {problem['message']}\n  {problem['action']}")
    assert site.metric("zipperd_problems", code="flush_failing", table="") == [1]

    service.kill()
    service.wait()
    assert problems(site, "flush_failing") == [problem]

    obstacle.unlink()
    site.tables(table_text(topic))
    site.serve()
    until(lambda: not problems(site, "flush_failing"), "a flush to succeed")
    assert site.ids() == [1] and site.metric("zipperd_problems", code="flush_failing") == []
