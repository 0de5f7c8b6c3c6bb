"""zipperd's config for the orders: one table for each style of message."""

from change_stream import STYLES

OPEN_END = "2099-01-01 00:00:00"

LOCAL_OUTPUT = """
output_dir = "var/out";
flush = { interval_s = 3600; };  # the test decides what is in the files when zipperd is killed
"""

SERVICE = """
state_dir = "var/state";
timezone = "Asia/Shanghai";
kafka = {{ brokers = "{brokers}"; group = "{group}"; }};
http = {{ listen = "127.0.0.1:{port}"; }};
{output}
tables = ({tables});
"""

TABLE = """{{
  name = "{name}";
  topics = ["^{topic_prefix}.*"];
  source = "trade.orders";
  key = ["order_no"];
  time = "modify_time";
  created = "create_time";
  closed_when = {{ column = "status"; in = [5, 6]; }};
  deleted_when = {{ field = "is_del"; in = [1]; }};
  decimals = "{decimals}";
  columns = (
    {{ name = "order_no"; type = "string"; doc = "订单号"; }},
    {{ name = "buyer_id"; type = "long"; }},
    {{ name = "buyer_name"; type = "string"; }},
    {{ name = "status"; type = "int"; }},
    {{ name = "amount"; type = "decimal(12,2)"; }},
    {{ name = "weight_kg"; type = "decimal(30,6)"; }},
    {{ name = "address"; type = "string"; }},
    {{ name = "province"; type = "string"; from = "address"; path = "$.province"; }},
    {{ name = "note"; type = "string"; }},
    {{ name = "deliver_by"; type = "date"; }},
    {{ name = "paid_time"; type = "timestamp"; }},
    {{ name = "create_time"; type = "datetime"; }},
    {{ name = "modify_time"; type = "datetime"; }}
  );
}}"""

DECIMALS = {"with_schemas": "auto", "without_schemas": "base64"}


def zipperd_config(stream, http_port, output=LOCAL_OUTPUT):
    tables = [TABLE.format(name=s, topic_prefix=stream.topic_prefix(s), decimals=DECIMALS[s]) for s in STYLES]
    return SERVICE.format(
        brokers=stream.brokers, group=stream.name, port=http_port, output=output, tables=", ".join(tables)
    )
