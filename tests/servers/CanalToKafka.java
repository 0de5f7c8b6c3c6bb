import com.alibaba.otter.canal.connector.core.producer.MQDestination;
import com.alibaba.otter.canal.connector.core.util.Callback;
import com.alibaba.otter.canal.connector.kafka.producer.CanalKafkaProducer;
import com.alibaba.otter.canal.filter.aviater.AviaterRegexFilter;
import com.alibaba.otter.canal.parse.inbound.mysql.MysqlEventParser;
import com.alibaba.otter.canal.parse.index.MemoryLogPositionManager;
import com.alibaba.otter.canal.parse.support.AuthenticationInfo;
import com.alibaba.otter.canal.protocol.Message;
import com.alibaba.otter.canal.protocol.position.Position;
import com.alibaba.otter.canal.sink.entry.EntryEventSink;
import com.alibaba.otter.canal.store.memory.MemoryEventStoreWithBuffer;
import com.alibaba.otter.canal.store.model.Event;
import com.alibaba.otter.canal.store.model.Events;
import java.io.FileReader;
import java.net.InetSocketAddress;
import java.util.Properties;
import java.util.concurrent.TimeUnit;

/**
 * Connects Canal's own parser, event store and Kafka producer, as its server does. The server itself would also need
 * its Spring files and plugin folder. The only argument is a properties file, which canal.py writes.
 */
public class CanalToKafka {
    // These are the defaults of canal.mq.canalBatchSize and canal.mq.canalGetTimeout.
    private static final int BATCH_SIZE = 50;
    private static final int BATCH_TIMEOUT_MS = 100;

    public static void main(String[] arguments) throws Exception {
        Properties settings = new Properties();
        try (FileReader file = new FileReader(arguments[0])) {
            settings.load(file);
        }
        MemoryEventStoreWithBuffer store = new MemoryEventStoreWithBuffer();
        store.start();
        startParser(settings, store);
        sendForever(settings, store);
    }

    private static void startParser(Properties settings, MemoryEventStoreWithBuffer store) {
        EntryEventSink sink = new EntryEventSink();
        sink.setEventStore(store);
        sink.start();
        MemoryLogPositionManager positions = new MemoryLogPositionManager();
        positions.start();
        InetSocketAddress database =
            new InetSocketAddress(settings.getProperty("host"), Integer.parseInt(settings.getProperty("port")));

        MysqlEventParser parser = new MysqlEventParser();
        parser.setDestination("zipperd");
        parser.setMasterInfo(new AuthenticationInfo(database, "root", ""));
        parser.setSlaveId(Long.parseLong(settings.getProperty("canal.instance.mysql.slaveId")));
        parser.setEventFilter(new AviaterRegexFilter(settings.getProperty("canal.instance.filter.regex")));
        parser.setLogPositionManager(positions);
        parser.setEventSink(sink);
        parser.setParallelThreadSize(2);
        parser.start();
    }

    private static void sendForever(Properties settings, MemoryEventStoreWithBuffer store) throws Exception {
        CanalKafkaProducer producer = new CanalKafkaProducer();
        producer.init(settings);
        MQDestination destination = new MQDestination();
        destination.setTopic(settings.getProperty("canal.mq.topic"));
        destination.setPartitionsNum(Integer.parseInt(settings.getProperty("canal.mq.partitionsNum")));
        destination.setPartitionHash(settings.getProperty("canal.mq.partitionHash"));

        Position sent = null;
        long batchId = 0;
        while (true) {
            Events<Event> batch = store.get(sent, BATCH_SIZE, BATCH_TIMEOUT_MS, TimeUnit.MILLISECONDS);
            if (batch.getEvents().isEmpty()) {
                continue;
            }
            Message message = new Message(++batchId, true, batch.getEvents().stream().map(Event::getRawEntry).toList());
            producer.send(destination, message, new Callback() {
                @Override
                public void commit() {
                    store.ack(batch.getPositionRange().getEnd(), batch.getPositionRange().getEndSeq());
                }

                @Override
                public void rollback() {
                    System.exit(1);
                }
            });
            sent = batch.getPositionRange().getEnd();
        }
    }
}
