import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/**
 * The zipper table of schemas/orders.conf in Flink: ZipperJob BROKERS TOPIC FOLDER PARALLELISM.
 *
 * <p>It does less than zipperd. Its state is each order's open version alone, so it can't place a
 * late change or know a repeated one. Its files are only appended to, so open versions come out
 * when the input ends, which a live topic never does, and there is no zipper_status.
 */
public final class ZipperJob {
    public static void main(String[] arguments) throws Exception {
        String brokers = arguments[0], topic = arguments[1], folder = arguments[2];
        int parallelism = Integer.parseInt(arguments[3]);

        var source = KafkaSource.<Version>builder()
                .setBootstrapServers(brokers)
                .setTopics(topic)
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(OffsetsInitializer.latest())
                .setProperty("max.poll.records", "5000")
                .setProperty("receive.buffer.bytes", "1048576")
                .setValueOnlyDeserializer(new DebeziumReader())
                .build();
        var flink = StreamExecutionEnvironment.createLocalEnvironment(parallelism, settings(folder));
        flink.fromSource(source, WatermarkStrategy.noWatermarks(), "binlog")
                .keyBy(change -> change.orderId)
                .process(new Chain())
                .sinkTo(VersionWriter.sink(folder + "/out"));
        flink.execute("zipper");
    }

    private static Configuration settings(String folder) {
        var settings = LocalFlink.settings(folder);
        settings.setString("pipeline.generic-types", "false"); // fails rather than fall back on Kryo
        settings.setString("state.backend.type", "rocksdb");
        settings.setString("state.backend.rocksdb.use-bloom-filter", "true");
        settings.setString("state.backend.rocksdb.timer-service.factory", "HEAP");
        settings.setString("taskmanager.memory.managed.size", "512m");
        // The sink commits its files at a checkpoint. The interval is zipperd's, between flushes.
        settings.setString("execution.checkpointing.interval", "60s");
        settings.setString("execution.checkpointing.incremental", "true");
        return settings;
    }

    /** Each change ends the open version, and all but a delete open the next. */
    static final class Chain extends KeyedProcessFunction<String, Version, Version> {
        private static final long END_OF_INPUT = Long.MAX_VALUE - 1;
        private transient ValueState<Version> openVersion;

        @Override
        public void open(OpenContext context) {
            openVersion = getRuntimeContext().getState(new ValueStateDescriptor<>("open", Version.class));
        }

        @Override
        public void processElement(Version change, Context context, Collector<Version> out) throws Exception {
            Version previous = openVersion.value();
            if (previous == null) {
                context.timerService().registerEventTimeTimer(END_OF_INPUT);
            } else {
                previous.endMs = change.modifyMs;
                out.collect(previous);
            }
            change.number = previous == null ? 1 : previous.number + 1;
            if (change.deleted) {
                openVersion.clear();
            } else {
                openVersion.update(change);
            }
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Version> out) throws Exception {
            Version last = openVersion.value();
            if (last != null) {
                out.collect(last);
            }
        }
    }
}
