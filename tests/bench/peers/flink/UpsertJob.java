import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.types.RowKind;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.flink.FlinkSchemaUtil;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.FlinkSink;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.types.Types.NestedField;
import org.apache.kafka.common.TopicPartition;

/**
 * The latest row of each order, through Iceberg's upsert sink: UpsertJob BROKERS TOPIC FOLDER
 * INTERVAL_S REHEARSAL_END END. The ends are offsets in the topic's only partition.
 *
 * <p>Code that runs once a checkpoint stays interpreted for a long time. So the job first rehearses
 * on another table with many short checkpoints, and then starts again in the same JVM.
 */
public final class UpsertJob {
    private static final long REHEARSAL_INTERVAL_MS = 100;
    private static final Schema SCHEMA = new Schema(
            List.of(
                    NestedField.required(1, "order_id", Types.StringType.get()),
                    NestedField.optional(2, "order_status_code", Types.LongType.get()),
                    NestedField.optional(3, "deliver_status_code", Types.LongType.get()),
                    NestedField.optional(4, "product_amt", Types.LongType.get()),
                    NestedField.optional(5, "freight_amt", Types.LongType.get()),
                    NestedField.optional(6, "pay_amt", Types.LongType.get()),
                    NestedField.optional(7, "discount_amt", Types.LongType.get()),
                    NestedField.optional(8, "buyer_id", Types.LongType.get()),
                    NestedField.optional(9, "buyer_name", Types.StringType.get()),
                    NestedField.optional(10, "address_info", Types.StringType.get()),
                    NestedField.optional(11, "platform_name", Types.StringType.get()),
                    NestedField.optional(12, "source_name", Types.StringType.get()),
                    NestedField.optional(13, "extra", Types.StringType.get()),
                    NestedField.optional(14, "create_time", Types.TimestampType.withoutZone()),
                    NestedField.optional(15, "modify_time", Types.TimestampType.withoutZone())),
            Set.of(1));
    private static final Map<String, String> PROPERTIES =
            Map.of("format-version", "2", "write.format.default", "parquet", "write.upsert.enabled", "true");

    public static void main(String[] arguments) throws Exception {
        String brokers = arguments[0], topic = arguments[1], folder = arguments[2];
        run(brokers, topic, folder, "rehearsal", REHEARSAL_INTERVAL_MS, Long.parseLong(arguments[4]));
        run(brokers, topic, folder, "live", 1000 * Long.parseLong(arguments[3]), Long.parseLong(arguments[5]));
    }

    private static void run(String brokers, String topic, String parent, String name, long intervalMs, long end)
            throws Exception {
        String folder = parent + "/" + name, table = folder + "/table";
        var hadoop = new Configuration();
        hadoop.set("fs.file.impl", PlainFiles.class.getName());
        new HadoopTables(hadoop).create(SCHEMA, PartitionSpec.unpartitioned(), PROPERTIES, table);

        var source = KafkaSource.<Version>builder()
                .setBootstrapServers(brokers)
                .setTopics(topic)
                .setGroupId(topic + "-" + name)
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(OffsetsInitializer.offsets(Map.of(new TopicPartition(topic, 0), end)))
                // Rows appear only at a checkpoint, so fewer and larger fetches cost no freshness to speak of.
                .setProperty("fetch.min.bytes", "1048576")
                .setProperty("fetch.max.wait.ms", Long.toString(Math.min(500, intervalMs)))
                .setProperty("commit.offsets.on.checkpoint", "true")
                .setProperty("register.consumer.metrics", "false")
                .setValueOnlyDeserializer(new DebeziumReader())
                .build();
        var flink = StreamExecutionEnvironment.createLocalEnvironment(1, LocalFlink.settings(folder));
        flink.enableCheckpointing(intervalMs);
        var rows = flink.fromSource(source, WatermarkStrategy.noWatermarks(), "binlog")
                .map(UpsertJob::row, InternalTypeInfo.of(FlinkSchemaUtil.convert(SCHEMA)));
        FlinkSink.forRowData(rows).tableLoader(TableLoader.fromHadoopTable(table, hadoop)).append();
        flink.execute(name);
    }

    private static RowData row(Version v) {
        return GenericRowData.ofKind(
                v.deleted ? RowKind.DELETE : RowKind.UPDATE_AFTER,
                StringData.fromString(v.orderId),
                v.orderStatus,
                v.deliverStatus,
                v.productAmount,
                v.freightAmount,
                v.payAmount,
                v.discountAmount,
                v.buyerId,
                StringData.fromString(v.buyerName),
                StringData.fromString(v.address),
                StringData.fromString(v.platform),
                StringData.fromString(v.sourceName),
                StringData.fromString(v.feature),
                TimestampData.fromEpochMillis(v.createMs),
                TimestampData.fromEpochMillis(v.modifyMs));
    }

    /** Hadoop's usual local files would cost a checksum file and, without its native library, a chmod process each. */
    public static final class PlainFiles extends RawLocalFileSystem {
        @Override
        public void setPermission(Path path, FsPermission permission) {}
    }
}
