package expander;

import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import org.elasticsearch.common.logging.LogConfigurator;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.node.InternalSettingsPreparer;
import org.elasticsearch.node.Node;
import org.elasticsearch.plugins.PluginsLoader;

/** Starts a node from Elastic's jars, which do not include a distribution's launcher. */
public class Server {
    public static void main(String[] homeAndConfig) throws Exception {
        Path home = Path.of(homeAndConfig[0]), config = Path.of(homeAndConfig[1]);
        LogConfigurator.configureESLogging();
        LogConfigurator.setNodeName("node");
        LogConfigurator.configureWithoutConfig(Settings.EMPTY);
        var settings = Settings.builder().put("path.home", home).build();
        var environment = InternalSettingsPreparer.prepareEnvironment(settings, Map.of(), config, () -> "node");
        var modules = PluginsLoader.loadModulesBundles(home.resolve("modules"), false);
        var plugins = PluginsLoader.loadPluginsBundles(home.resolve("plugins"), false);
        new Node(environment, PluginsLoader.createPluginsLoader(modules, plugins, Map.of(), false)).start();
        Thread.currentThread().join();
    }
}
