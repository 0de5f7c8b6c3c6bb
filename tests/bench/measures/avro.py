"""`backfill` of the same Debezium events as Avro and as JSON."""

import io
import json
from functools import partial

import fastavro

from schema_registry import schema_registry

from ..inputs import Inputs, lines_of
from ..installation import Installation
from ..places import CORES
from ..plan import Plan
from ..timing import Sample, Samples, in_turn, timed
from ..topic import Topic, new_topic
from ..variants import avro_schema
from .formats import SHARE_OF_ORDERS


def measure(plan: Plan) -> Samples:
    inputs = Inputs(round(plan.inputs.orders * SHARE_OF_ORDERS))
    truth, schema = inputs.truth(), fastavro.parse_schema(json.loads(avro_schema()))
    with (
        schema_registry() as registry,
        plan.kafka() as brokers,
        new_topic(brokers, 2 * CORES) as of_json,
        new_topic(brokers, 2 * CORES) as of_avro,
    ):
        prefix = b"\0" + registry.register({"schema": avro_schema()}).to_bytes(4)

        def as_avro(event: bytes) -> bytes:
            datum = io.BytesIO()
            fastavro.schemaless_writer(datum, schema, json.loads(event))
            return prefix + datum.getvalue()

        def backfill(topic: Topic) -> Sample:
            zipperd = Installation(plan.vacant("zipperd"), topic)
            setting = f'kafka = {{ schema_registry = "http://{registry.credentials}@{registry.address}/";'
            zipperd.config.write_text(zipperd.config.read_text().replace("kafka = {", setting))
            sample = timed(zipperd.command("backfill")).sample
            zipperd.check(truth)
            return sample | {"events": topic.sent}

        of_json.send(lines_of(inputs.events()))
        of_avro.send(lines_of(inputs.events()), as_avro)
        topics = {"Backfill of JSON": of_json, "Backfill of Avro": of_avro}
        return in_turn(plan.rounds, {side: partial(backfill, topic) for side, topic in topics.items()})
