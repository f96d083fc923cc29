import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.graphx.Edge;
import org.apache.spark.graphx.Graph;
import org.apache.spark.graphx.GraphXUtils;
import org.apache.spark.graphx.lib.ConnectedComponents;
import org.apache.spark.graphx.lib.PageRank;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.storage.StorageLevel;
import scala.reflect.ClassTag;

/** GraphXJob INPUT SCRATCH ROUNDS DAMPING: writes ranks, components and each stage's seconds in SCRATCH. */
public class GraphXJob {
    private static final ClassTag<Object> INT = ClassTag.apply(int.class);
    private static final Properties seconds = new Properties();
    private static long started;

    public static void main(String[] arguments) throws Exception {
        SparkConf settings = new SparkConf();
        GraphXUtils.registerKryoClasses(settings);
        SparkSession spark = SparkSession.builder().config(settings).getOrCreate();
        Path scratch = Path.of(arguments[1]);

        started = System.nanoTime();
        JavaRDD<Edge<Object>> edges = spark.read().parquet(arguments[0]).select("source", "target")
            .queryExecution().toRdd().toJavaRDD()
            .map(row -> new Edge<Object>(row.getLong(0), row.getLong(1), 1));
        StorageLevel level = StorageLevel.MEMORY_ONLY();
        Graph<Object, Object> graph = Graph.fromEdges(edges.rdd(), 1, level, level, INT, INT).cache();
        graph.edges().count();
        graph.vertices().count();
        endStage("load");

        int rounds = Integer.parseInt(arguments[2]);
        double reset = 1 - Double.parseDouble(arguments[3]);
        finish(spark, PageRank.run(graph, rounds, reset, INT, INT), scratch, "pagerank", "double");
        finish(spark, ConnectedComponents.run(graph, INT, INT), scratch, "components", "long");

        try (var file = Files.newBufferedWriter(scratch.resolve("seconds"))) {
            seconds.store(file, null);
        }
        spark.stop();
    }

    private static void finish(SparkSession spark, Graph<Object, ?> result, Path scratch, String work, String type) {
        result.vertices().count();
        endStage(work);
        JavaRDD<Row> rows = result.vertices().toJavaRDD().map(it -> RowFactory.create(it._1(), it._2()));
        spark.createDataFrame(rows, StructType.fromDDL("id long, value " + type))
            .write().parquet(scratch.resolve(work).toString());
        endStage(work + "-write");
        result.unpersist(true);
        started = System.nanoTime();
    }

    private static void endStage(String stage) {
        long now = System.nanoTime();
        seconds.setProperty(stage, Double.toString((now - started) / 1e9));
        started = now;
    }
}
