import java.io.File;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import org.gephi.graph.api.*;
import org.gephi.io.importer.api.*;
import org.gephi.io.processor.plugin.DefaultProcessor;
import org.gephi.project.api.*;
import org.openide.util.Lookup;

/** Opens each file with Gephi's own importer, and prints a line of name=value pairs per element. */
public class GephiRead {
    public static void main(String[] files) throws Exception {
        ProjectController projects = Lookup.getDefault().lookup(ProjectController.class);
        ImportController imports = Lookup.getDefault().lookup(ImportController.class);
        for (String file : files) {
            projects.newProject();
            Workspace workspace = projects.getCurrentWorkspace();
            Container container = imports.importFile(new File(file));
            container.getLoader().setAutoScale(false);
            imports.process(container, new DefaultProcessor(), workspace);
            Graph graph = Lookup.getDefault().lookup(GraphController.class).getGraphModel(workspace).getGraph();
            System.out.println("file");
            for (Node n : graph.getNodes()) {
                print("node", n, pair(":x", n.x()) + pair(":y", n.y()));
            }
            for (Edge e : graph.getEdges()) {
                print("edge", e, pair(":from", e.getSource().getId()) + pair(":to", e.getTarget().getId()));
            }
        }
        System.exit(0);
    }

    static void print(String kind, Element element, String rest) {
        StringBuilder line = new StringBuilder(kind + rest);
        line.append(pair(":colour", String.format("#%06x", element.getRGBA() & 0xffffff)));
        for (Column column : element.getAttributeColumns()) {
            if (element.getAttribute(column) != null) {
                line.append(pair(column.getTitle(), element.getAttribute(column)));
            }
        }
        System.out.println(line);
    }

    static String pair(String name, Object value) {
        byte[] text = (name + "=" + value).getBytes(StandardCharsets.UTF_8);
        return " " + Base64.getEncoder().encodeToString(text);
    }
}
