import java.io.BufferedReader;
import java.io.File;
import java.io.FileReader;
import java.io.FileWriter;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Properties;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.http.server.HttpFSServerWebServer;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.security.token.delegation.DelegationTokenSecretManager;
import org.apache.hadoop.hdfs.server.namenode.NameNodeAdapter;
import org.apache.hadoop.hdfs.tools.DFSAdmin;
import org.apache.hadoop.minikdc.MiniKdc;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.authorize.ProxyUsers;
import org.apache.hadoop.util.ToolRunner;

/**
 * Runs HDFS in one process, and carries out the commands that hdfs_cluster.py sends. The only argument is a properties
 * file, which has Hadoop's settings and those of this program. The latter begin with "test.".
 */
public class HdfsCluster {
    private static final Configuration settings = new Configuration();
    private static MiniDFSCluster cluster;

    public static void main(String[] arguments) {
        try {
            Properties file = new Properties();
            file.load(new FileReader(arguments[0]));
            file.forEach((name, value) -> settings.set((String) name, (String) value));
            if (settings.get("test.kdc.port") != null) {
                startKdc();
            }
            startHdfs();
            if (settings.get("httpfs.http.port") != null) {
                startHttpFs();
            }
            serveCommands();
        } catch (Throwable failure) {
            // Hadoop's threads would keep the process alive.
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private static void startKdc() throws Exception {
        Properties options = MiniKdc.createConf();
        options.setProperty(MiniKdc.KDC_BIND_ADDRESS, "127.0.0.1");
        options.setProperty(MiniKdc.KDC_PORT, settings.get("test.kdc.port"));
        MiniKdc kdc = new MiniKdc(options, new File("kdc").getAbsoluteFile());
        kdc.start();
        kdc.createPrincipal(new File("server.keytab"), "hdfs/127.0.0.1", "HTTP/127.0.0.1");
        kdc.createPrincipal(new File("client.keytab"), settings.get("test.kdc.client"));
        UserGroupInformation.setConfiguration(settings);
    }

    private static void startHdfs() throws Exception {
        int[] rpcPorts = settings.getInts("test.rpc.ports");
        int[] webPorts = settings.getInts("test.web.ports");
        MiniDFSNNTopology.NSConf service = new MiniDFSNNTopology.NSConf(settings.get("test.nameservice"));
        for (int i = 0; i < rpcPorts.length; i++) {
            String name = rpcPorts.length > 1 ? "nn" + i : null;
            service.addNN(new MiniDFSNNTopology.NNConf(name).setIpcPort(rpcPorts[i]).setHttpPort(webPorts[i]));
        }
        MiniDFSNNTopology topology = new MiniDFSNNTopology().addNameservice(service);
        // It gets a copy, because it would point fs.defaultFS at the last name node.
        var builder = new MiniDFSCluster.Builder(new Configuration(settings), new File("data").getAbsoluteFile());
        cluster = builder.nnTopology(topology).build();
        if (rpcPorts.length > 1) {
            cluster.transitionToActive(0);
        }
        FileSystem.get(settings).setPermission(new Path("/"), new FsPermission((short) 0777));
    }

    private static void startHttpFs() throws Exception {
        String folder = new File("").getAbsolutePath();
        for (String use : new String[] {"home", "config", "log", "temp"}) {
            System.setProperty("httpfs." + use + ".dir", folder);
        }
        try (FileWriter file = new FileWriter("hdfs-site.xml")) {
            settings.writeXml(file);
        }
        var constructor = HttpFSServerWebServer.class.getDeclaredConstructor(Configuration.class, Configuration.class);
        constructor.setAccessible(true);
        constructor.newInstance(settings, new Configuration(false)).start();
        // HttpFS has replaced the list of proxy users, which is one for the whole process.
        ProxyUsers.refreshSuperUserGroupsConfiguration(settings);
    }

    /** A command is one line of words with tabs between them. The reply is "done:" and a result, or a failure. */
    private static void serveCommands() throws Exception {
        ServerSocket server = new ServerSocket(settings.getInt("test.command.port", 0), 8, InetAddress.getLoopbackAddress());
        System.out.println("HDFS is ready");
        while (true) {
            try (Socket client = server.accept()) {
                var input = new BufferedReader(new InputStreamReader(client.getInputStream(), StandardCharsets.UTF_8));
                String reply;
                try {
                    reply = "done:" + run(input.readLine().split("\t"));
                } catch (Exception failure) {
                    reply = failure.toString();
                }
                client.getOutputStream().write(reply.getBytes(StandardCharsets.UTF_8));
            }
        }
    }

    private static Object run(String[] words) throws Exception {
        String[] rest = Arrays.copyOfRange(words, 1, words.length);
        FileSystem files = FileSystem.get(settings);
        switch (words[0]) {
            case "owner" -> {
                return files.getFileStatus(new Path(rest[0])).getOwner();
            }
            case "count-tokens" -> {
                return tokens().getCurrentTokensSize();
            }
            case "forget-tokens" -> {
                tokens().stopThreads();
                tokens().reset();
                tokens().startThreads();
            }
            case "download" -> files.copyToLocalFile(false, new Path(rest[0]), new Path(rest[1]), true);
            case "upload" -> files.copyFromLocalFile(new Path(rest[0]), new Path(rest[1]));
            case "delete" -> files.delete(new Path(rest[0]), true);
            case "dfs" -> check(ToolRunner.run(new FsShell(settings), rest));
            case "dfsadmin" -> check(ToolRunner.run(new DFSAdmin(settings), rest));
            case "make-active" -> cluster.transitionToActive(Integer.parseInt(rest[0]));
            case "make-standby" -> cluster.transitionToStandby(Integer.parseInt(rest[0]));
            case "stop-name-node" -> cluster.shutdownNameNode(Integer.parseInt(rest[0]));
            default -> throw new IllegalArgumentException("unknown command");
        }
        return "";
    }

    private static DelegationTokenSecretManager tokens() {
        return NameNodeAdapter.getDtSecretManager(cluster.getNamesystem());
    }

    private static void check(int exitCode) {
        if (exitCode != 0) {
            throw new IllegalStateException("it exited " + exitCode);
        }
    }
}
