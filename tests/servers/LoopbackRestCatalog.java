import java.io.FileReader;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

/**
 * Serves Iceberg's reference REST catalog on one address. Iceberg's own launcher listens on every interface.
 *
 * <p>Arguments: the address, the port, and a file with the properties of the backing catalog.
 */
public class LoopbackRestCatalog {
    public static void main(String[] arguments) throws Exception {
        Properties file = new Properties();
        try (FileReader reader = new FileReader(arguments[2])) {
            file.load(reader);
        }
        Map<String, String> properties = new HashMap<>();
        file.stringPropertyNames().forEach(name -> properties.put(name, file.getProperty(name)));
        var adapter = new RESTCatalogAdapter(CatalogUtil.buildIcebergCatalog("test", properties, new Configuration()));

        var handler = new ServletContextHandler();
        handler.addServlet(new ServletHolder(new RESTCatalogServlet(adapter)), "/*");
        var server = new Server(new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1])));
        server.setHandler(handler);
        server.start();
        server.join();
    }
}
