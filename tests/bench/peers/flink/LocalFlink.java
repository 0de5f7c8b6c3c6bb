import org.apache.flink.configuration.Configuration;

/** What both jobs need to run in one process, with their files in one folder. */
final class LocalFlink {
    static Configuration settings(String folder) {
        var settings = new Configuration();
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("execution.checkpointing.dir", "file://" + folder + "/checkpoints");
        settings.setString("restart-strategy.type", "none");
        settings.setString("io.tmp.dirs", folder);
        for (String listener : new String[] {"jobmanager.bind-host", "taskmanager.bind-host", "rest.bind-address"}) {
            settings.setString(listener, "127.0.0.1");
        }
        settings.setString("rest.bind-port", "0");
        return settings;
    }
}
