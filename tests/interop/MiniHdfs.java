import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/**
 * A NameNode and two DataNodes on loopback, with their data in the directory args[0]. Prints the
 * WebHDFS port, stops a DataNode for each line of input, and exits at end of input.
 */
public class MiniHdfs {
  public static void main(String[] args) throws Exception {
    HdfsConfiguration settings = new HdfsConfiguration();
    settings.set("dfs.namenode.http-address", "127.0.0.1:0");
    settings.setInt("dfs.replication", 2);
    settings.setInt("dfs.blocksize", 1 << 20);
    MiniDFSCluster cluster =
        new MiniDFSCluster.Builder(settings, new File(args[0])).numDataNodes(2).build();
    cluster.waitActive();
    System.out.println(cluster.getNameNode().getHttpAddress().getPort());
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    while (input.readLine() != null) {
      cluster.stopDataNode(0);
      System.out.println("stopped");
    }
    Runtime.getRuntime().halt(0);
  }
}
