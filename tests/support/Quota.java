import java.nio.file.Files;
import java.nio.file.Path;
import org.neo4j.dbms.api.DatabaseManagementService;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Transaction;
import org.neo4j.graphdb.event.TransactionData;
import org.neo4j.graphdb.event.TransactionEventListenerAdapter;
import org.neo4j.kernel.extension.ExtensionFactory;
import org.neo4j.kernel.extension.context.ExtensionContext;
import org.neo4j.kernel.lifecycle.Lifecycle;
import org.neo4j.kernel.lifecycle.LifecycleAdapter;

/** Refuses new nodes, as a hosted database's quota does, while its store has a file named "full". */
public class Quota extends ExtensionFactory<Quota.Needs> {
    public interface Needs {
        DatabaseManagementService databases();
    }

    public Quota() {
        super("quota");
    }

    @Override
    public Lifecycle newInstance(ExtensionContext context, Needs needs) {
        var listener = new TransactionEventListenerAdapter<Object>() {
            @Override
            public Object beforeCommit(TransactionData data, Transaction t, GraphDatabaseService db) {
                if (data.createdNodes().iterator().hasNext() && Files.exists(Path.of("full"))) {
                    throw new IllegalStateException("The quota is used up");
                }
                return null;
            }
        };
        return LifecycleAdapter.onStart(
            () -> needs.databases().registerTransactionEventListener("neo4j", listener));
    }
}
